/*
 * frames.c
 *		Each end of a frame is found by one sweep over its partition.
 */
#include "postgres.h"

#include "access/transam.h"
#include "common/int.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "upper/frames.h"

bool
ced_can_frame(const WindowAgg *plan)
{
	int offsets = FRAMEOPTION_START_OFFSET | FRAMEOPTION_END_OFFSET;

	for (int i = 0; i < plan->ordNumCols; i++)
	{
		Oid type = ced_input_type(&plan->plan, plan->ordColIdx[i]);

		if (!ced_can_equate(plan->ordOperators[i], type, type))
			return false;
	}
	return !(plan->frameOptions & FRAMEOPTION_EXCLUSION) &&
		   !((plan->frameOptions & FRAMEOPTION_GROUPS) && (plan->frameOptions & offsets));
}

/* An interval of days is not of one length where clocks change. */
static void
find_plain_distance(CedOffset *offset, Oid type, Oid key_type)
{
	const Interval *interval = type == INTERVALOID ? DatumGetIntervalP(offset->value) : NULL;

	if (ced_is_integer_type(type) && ced_is_integer_type(key_type))
		offset->number = ced_datum_number(type, offset->value);
	else if (interval != NULL && interval->month == 0 && interval->day == 0 &&
			 (key_type == TIMESTAMPOID || key_type == TIMESTAMPTZOID))
		offset->number = interval->time;
	else
		return;
	offset->is_plain = offset->number >= 0;
}

static bool
prepare_offset(CedFrames *frames, CedOffset *offset, ExprState *expression, Oid in_range)
{
	Oid type = exprType((Node *) expression->expr);
	CedCarrier carrier = ced_carrier(type);
	bool isnull;

	offset->value = ExecEvalExprSwitchContext(expression, frames->context, &isnull);
	if (isnull)
		return false;
	offset->value = datumCopy(offset->value, carrier.by_value, carrier.length);
	if (frames->plan->frameOptions & FRAMEOPTION_ROWS)
	{
		offset->number = Min(DatumGetInt64(offset->value), (int64) PG_UINT32_MAX);
		return offset->number >= 0;
	}
	fmgr_info(in_range, &offset->in_range);
	if (!frames->order[0].carrier.is_datum && in_range < FirstGenbkiObjectId)
		find_plain_distance(offset, type, frames->order[0].carrier.type);
	return true;
}

CedFrames *
ced_frames_create(WindowAggState *state, const CedBlocks *blocks)
{
	CedFrames *frames = palloc0(sizeof(CedFrames));
	const WindowAgg *plan = frames->plan = (WindowAgg *) state->ss.ps.plan;

	frames->context = state->ss.ps.ps_ExprContext;
	frames->blocks = blocks;
	frames->memory = palloc(0);
	frames->order = palloc(plan->ordNumCols * sizeof(CedComparison));
	for (int i = 0; i < plan->ordNumCols; i++)
		ced_comparison_init(&frames->order[i], plan->ordColIdx[i] - 1,
							ced_input_type(&plan->plan, plan->ordColIdx[i]), plan->ordOperators[i],
							plan->ordCollations[i]);
	if (((plan->frameOptions & FRAMEOPTION_START_OFFSET) &&
		 !prepare_offset(frames, &frames->offsets[0], state->startOffset,
						 plan->startInRangeFunc)) ||
		((plan->frameOptions & FRAMEOPTION_END_OFFSET) &&
		 !prepare_offset(frames, &frames->offsets[1], state->endOffset, plan->endInRangeFunc)))
		return NULL;
	return frames;
}

void
ced_frames_begin(CedFrames *frames)
{
	frames->memory =
		ced_reserve(frames->memory, CED_FRAMES_OVERHEAD, &frames->capacity, frames->blocks->count);
	frames->first_peers = NULL;
	frames->starts = frames->ends = NULL;
}

const bool *
ced_frames_peers(CedFrames *frames)
{
	const CedBlocks *blocks = frames->blocks;

	if (frames->first_peers != NULL)
		return frames->first_peers;
	frames->first_peers = (bool *) (frames->memory + blocks->count * (2 * sizeof(uint32)));
	ced_mark_changes(frames->order, frames->plan->ordNumCols, blocks->store, 1, blocks->count,
					 frames->first_peers + 1);
	ced_foreach_partition(first, end, blocks) frames->first_peers[first] = true;
	return frames->first_peers;
}

/* Whether "value" is at most, or unless "less" at least, "base" plus or minus the offset */
static inline bool
is_in_range(const CedFrames *frames, CedOffset *offset, int64 value, int64 base, bool subtracts,
			bool less)
{
	CedCarrier carrier = frames->order[0].carrier;
	MemoryContext caller;
	Datum result;
	int64 limit;

	if (offset->is_plain &&
		!pg_add_s64_overflow(base, subtracts ? -offset->number : offset->number, &limit) &&
		(ced_is_integer_type(carrier.type) ||
		 (IS_VALID_TIMESTAMP(base) && IS_VALID_TIMESTAMP(limit))))
		return less ? value <= limit : value >= limit;
	CHECK_FOR_INTERRUPTS();
	caller = MemoryContextSwitchTo(frames->context->ecxt_per_tuple_memory);
	result = FunctionCall5Coll(&offset->in_range, frames->plan->inRangeColl,
							   ced_word_datum(carrier, value), ced_word_datum(carrier, base),
							   offset->value, BoolGetDatum(subtracts), BoolGetDatum(less));
	MemoryContextReset(MemoryContextSwitchTo(caller));
	return DatumGetBool(result);
}

/* The frame of a NULL is the NULLs, and no other frame reaches them. */
static void
sweep_range(CedFrames *frames, bool is_end, bool precedes, uint32 first, uint32 end, uint32 *bounds)
{
	const CedStoredColumn *key = &frames->blocks->store->columns[frames->order[0].column];
	bool ascends = frames->plan->inRangeAsc;
	uint32 low = first;
	uint32 high = end;
	uint32 at;

	while (frames->plan->inRangeNullsFirst && low < end && ced_stored_isnull(key, low))
		low++;
	while (high > low && ced_stored_isnull(key, high - 1))
		high--;
	for (uint32 row = first; row < low; row++)
		bounds[row] = is_end ? low : first;
	for (uint32 row = high; row < end; row++)
		bounds[row] = is_end ? end : high;
	at = low;
	for (uint32 row = low; row < high; row++)
	{
		while (at < high &&
			   is_in_range(frames, &frames->offsets[is_end], key->words[at], key->words[row],
						   precedes == ascends, is_end == ascends) == is_end)
			at++;
		bounds[row] = at;
	}
}

static void
sweep_peers(const bool *first_peers, bool is_end, uint32 first, uint32 end, uint32 *bounds)
{
	uint32 at = end;

	for (uint32 row = first; !is_end && row < end; row++)
		bounds[row] = at = first_peers[row] ? row : at;
	for (uint32 row = end; is_end && row-- > first;)
	{
		bounds[row] = at;
		at = first_peers[row] ? row : at;
	}
}

static void
find_bounds(CedFrames *frames, bool is_end, uint32 *bounds)
{
	int options = frames->plan->frameOptions;
	bool unbounded = options & (is_end ? FRAMEOPTION_END_UNBOUNDED_FOLLOWING
									   : FRAMEOPTION_START_UNBOUNDED_PRECEDING);
	bool has_offset = options & (is_end ? FRAMEOPTION_END_OFFSET : FRAMEOPTION_START_OFFSET);
	bool precedes =
		options & (is_end ? FRAMEOPTION_END_OFFSET_PRECEDING : FRAMEOPTION_START_OFFSET_PRECEDING);
	int64 shift = frames->offsets[is_end].number * (precedes ? -1 : 1) + is_end;

	ced_foreach_partition(first, end, frames->blocks)
	{
		if (unbounded)
			for (uint32 row = first; row < end; row++)
				bounds[row] = is_end ? end : first;
		else if (options & FRAMEOPTION_ROWS)
			for (uint32 row = first; row < end; row++)
				bounds[row] = (uint32) Min(Max(row + shift, first), end);
		else if (has_offset)
			sweep_range(frames, is_end, precedes, first, end, bounds);
		else
			sweep_peers(ced_frames_peers(frames), is_end, first, end, bounds);
	}
}

void
ced_frames_find(CedFrames *frames)
{
	if (frames->starts != NULL)
		return;
	frames->starts = (uint32 *) frames->memory;
	frames->ends = frames->starts + frames->blocks->count;
	find_bounds(frames, false, frames->starts);
	find_bounds(frames, true, frames->ends);
}
