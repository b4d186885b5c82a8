/*
 * window_aggregates.c
 *		The engine's aggregates over sliding frames, at a constant cost for each row.
 *
 * Nothing is ever subtracted, so one huge value or NaN spoils only the frames that hold it.  A
 * frame is cut in two at "middle".  Each state before it has been merged with all that follow up
 * to there, and those after it are summed up in "back" as the frame's end passes them.  When the
 * frame's start passes the middle, the middle moves to the frame's end.
 */
#include "postgres.h"

#include "plan/build.h"
#include "upper/states.h"
#include "upper/window_call.h"

typedef struct Sliding
{
	CedWindowCall call;
	CedStates *states;
	CedNumbering numbering; /* each row is a group */
	char *rows;				/* the states of each row of the block */
	uint32 capacity;

	uint32 middle;
	uint32 end;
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
	s->frames = palloc(CED_PAGE_ROWS * s->states->size);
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

static void
aggregates_begin(CedWindowCall *call)
{
	Sliding *s = (Sliding *) call;
	uint32 nrows = call->frames->blocks->count;
	size_t size = s->states->size;
	bool may_skip_rows = call->frames->plan->frameOptions &
						 (FRAMEOPTION_START_OFFSET_FOLLOWING | FRAMEOPTION_END_OFFSET_PRECEDING);
	uint32 frame = 0;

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
	s->middle = s->end = 0;
	memset(s->back, 0, size);
}

static pg_attribute_always_inline void
slide(Sliding *s, size_t size, const uint32 *starts, const uint32 *ends, int count)
{
	const CedStates *states = s->states;
	uint32 middle = s->middle;
	uint32 end = s->end;
	char *rows = s->rows;

	for (int i = 0; i < count; i++)
	{
		char *frame = s->frames + i * size;
		uint32 start = starts[i];

		if (start >= ends[i])
		{
			memset(frame, 0, size);
			continue;
		}
		if (start > middle)
		{
			middle = end = Max(end, start);
			for (uint32 row = end - 1; row > start; row--)
				ced_states_merge(states, rows + (row - 1) * size, rows + row * size);
			memset(s->back, 0, size);
		}
		for (; end < ends[i]; end++)
			ced_states_merge(states, s->back, rows + end * size);
		memcpy(frame, start < middle ? rows + start * size : s->back, size);
		if (start < middle)
			ced_states_merge(states, frame, s->back);
	}
	s->middle = middle;
	s->end = end;
}

static CedVector *
aggregates_next(CedWindowCall *call, uint32 first, int count)
{
	Sliding *s = (Sliding *) call;
	const uint32 *starts = call->frames->starts + first;
	const uint32 *ends = call->frames->ends + first;

	if (s->states->size == sizeof(CedAggState))
		slide(s, sizeof(CedAggState), starts, ends, count);
	else
		slide(s, s->states->size, starts, ends, count);
	ced_states_finish(s->states, 0, s->frames, count, call->result);
	return call->result;
}

const CedWindowFunction ced_window_aggregates = {aggregates_accept, aggregates_create,
												 aggregates_begin, aggregates_next};
