/*
 * window_aggregates.c
 *		The engine's aggregates over frames.  See engine/slide.h.
 */
#include "postgres.h"

#include "plan/build.h"
#include "upper/states.h"
#include "upper/window_call.h"

typedef struct Sliding
{
	CedWindowCall call;
	CedStates *states;
	CedNumbering numbering;
	char *rows;		  /* the states of each row of the block; or, if those are the frames, of each
						 partition */
	uint32 partition; /* of the next row */
	CedVector *of_partitions;
	uint32 capacity;

	CedSlide *slides; /* one for each of the engine's states */
	char *back;
	char *frames; /* the states of a batch of frames */
} Sliding;

static Aggref *
as_aggregate(const WindowFunc *function)
{
	Aggref *aggregate = ced_build_aggregate(function->winfnoid, function->wintype, function->args,
											function->aggfilter);

	aggregate->inputcollid = function->inputcollid;
	return aggregate;
}

static bool
aggregates_accept(const WindowFunc *function)
{
	return function->winagg && ced_states_can_hold(as_aggregate(function));
}

static CedWindowCall *
aggregates_create(const WindowFunc *function, CedProgram *program)
{
	Sliding *s = palloc0(sizeof(Sliding));

	s->states = ced_states_create(program, list_make1(as_aggregate(function)));
	s->call.overhead = s->states->size;
	s->rows = palloc(0);
	s->back = palloc(s->states->size);
	s->slides = palloc(s->states->record->spec->n_aggregates * sizeof(CedSlide));
	s->frames = palloc(CED_PAGE_ROWS * s->states->size);
	s->of_partitions = ced_vector_create(CurrentMemoryContext, s->states->carriers[0].type);
	for (int row = 0; row < CED_PAGE_ROWS; row++)
		s->numbering.numbers[row] = row;
	return &s->call;
}

/* Drops the rows of a batch that lie in no frame.  "frame" is the first that may reach them. */
static void
keep_framed_rows(const CedFrames *frames, uint32 first, int count, uint32 *frame, CedRows *rows)
{
	uint32 nframes = frames->blocks->count;

	for (uint32 row = first; row < first + count; row++)
	{
		while (*frame < nframes && frames->ends[*frame] <= row)
			(*frame)++;
		if (*frame == nframes || frames->starts[*frame] > row)
			ced_bit_clear(rows->words, row - first);
	}
}

static bool
frames_are_partitions(const WindowAgg *plan)
{
	int options = plan->frameOptions;

	return (options & FRAMEOPTION_START_UNBOUNDED_PRECEDING) &&
		   ((options & FRAMEOPTION_END_UNBOUNDED_FOLLOWING) ||
			(plan->ordNumCols == 0 && (options & FRAMEOPTION_RANGE)));
}

/* Numbers the partitions of some rows from 0, and returns the number in the block of the first. */
static uint32
number_partitions(Sliding *s, uint32 first, int count)
{
	const uint32 *ends = s->call.frames->blocks->ends;
	uint32 base = s->partition = first > 0 ? s->partition : 0;

	for (int i = 0; i < count;)
	{
		for (int end = (int) Min(ends[s->partition] - first, (uint32) count); i < end; i++)
			s->numbering.numbers[i] = s->partition - base;
		s->partition += first + i == ends[s->partition];
	}
	s->numbering.nruns = s->numbering.numbers[count - 1] == 0;
	s->numbering.starts[0] = 0;
	s->numbering.starts[1] = count;
	return base;
}

static void
sum_up_partitions(Sliding *s)
{
	const CedBlocks *blocks = s->call.frames->blocks;
	size_t size = s->states->size;

	s->rows = ced_reserve(s->rows, size, &s->capacity, blocks->npartitions);
	memset(s->rows, 0, blocks->npartitions * size);
	for (uint32 first = 0; first < blocks->count; first += CED_PAGE_ROWS)
	{
		int count = (int) Min(blocks->count - first, CED_PAGE_ROWS);
		const CedExecBatch *batch = ced_window_call_bind(&s->call, NULL, first, count);
		uint32 base = number_partitions(s, first, count);

		CHECK_FOR_INTERRUPTS();
		ced_states_add(s->states, batch, &batch->rows, &s->numbering, s->rows + base * size);
	}
}

static CedVector *
repeat_partitions(Sliding *s, uint32 first, int count)
{
	uint32 base = number_partitions(s, first, count);

	ced_states_finish(s->states, 0, s->rows + base * s->states->size,
					  (int) s->numbering.numbers[count - 1] + 1, s->of_partitions);
	if (s->numbering.nruns == 1)
		ced_vector_repeat(s->call.result, count, s->of_partitions, 0);
	else
		ced_vector_gather(s->of_partitions, s->numbering.numbers, count, s->call.result);
	return s->call.result;
}

static void
aggregates_begin(CedWindowCall *call)
{
	Sliding *s = (Sliding *) call;
	uint32 nrows = call->frames->blocks->count;
	size_t size = s->states->size;
	bool may_skip_rows = call->frames->plan->frameOptions &
						 (FRAMEOPTION_START_OFFSET_FOLLOWING | FRAMEOPTION_END_OFFSET_PRECEDING);
	uint32 frame = 0;

	if (frames_are_partitions(call->frames->plan))
	{
		sum_up_partitions(s);
		return;
	}
	ced_frames_find(call->frames);
	s->rows = ced_reserve(s->rows, size, &s->capacity, nrows);
	for (uint32 first = 0; first < nrows; first += CED_PAGE_ROWS)
	{
		int count = (int) Min(nrows - first, CED_PAGE_ROWS);
		const CedExecBatch *batch = ced_window_call_bind(call, NULL, first, count);
		CedRows rows = batch->rows;

		CHECK_FOR_INTERRUPTS();
		if (may_skip_rows)
			keep_framed_rows(call->frames, first, count, &frame, &rows);
		memset(s->rows + first * size, 0, count * size);
		ced_states_add(s->states, batch, &rows, &s->numbering, s->rows + first * size);
	}
	memset(s->back, 0, size);
	for (size_t i = 0; i < s->states->record->spec->n_aggregates; i++)
	{
		size_t offset = s->states->record->aggregates[i].offset;

		s->slides[i] =
			(CedSlide){size, s->rows + offset, s->back + offset, .frames = s->frames + offset};
	}
}

static CedVector *
aggregates_next(CedWindowCall *call, uint32 first, int count)
{
	Sliding *s = (Sliding *) call;

	if (frames_are_partitions(call->frames->plan))
		return repeat_partitions(s, first, count);
	for (size_t i = 0; i < s->states->record->spec->n_aggregates; i++)
	{
		s->slides[i].count = count;
		s->slides[i].starts = call->frames->starts + first;
		s->slides[i].ends = call->frames->ends + first;
		s->states->record->aggregates[i].functions->slide(&s->slides[i]);
	}
	ced_states_finish(s->states, 0, s->frames, count, call->result);
	return call->result;
}

const CedWindowFunction ced_window_aggregates = {aggregates_accept, aggregates_create,
												 aggregates_begin, aggregates_next};
