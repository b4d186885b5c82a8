/*
 * old_cloud.c
 *		Restates a spec for a segment that holds numerics as strings.
 *
 * A later engine converts those to digits as it reads them.  One of level 1 can
 * only pass them on and tell them from NULL, so the edge converts its reply.
 * Nor can it read a column that has been widened since the segment was written.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "collab/old_cloud.h"

static bool
is_column(const Ced__ScanSpec *spec, uint32 expr, uint32 column)
{
	return spec->exprs[expr]->op == CED__EXPR__OP__COLUMN && spec->exprs[expr]->column == column;
}

/* Each expression has one user at most. */
static bool
needs_digits(const Ced__ScanSpec *spec, uint32 column)
{
	int uses = 0;

	for (uint32 i = 0; i < spec->n_exprs; i++)
		uses += is_column(spec, i, column);
	for (size_t i = 0; i < spec->n_predicates; i++)
		uses -= spec->predicates[i]->op == CED__PREDICATE__OP__NOT_NULL &&
				is_column(spec, spec->predicates[i]->args[0], column);
	for (size_t i = 0; i < spec->n_aggregates; i++)
		uses -= spec->aggregates[i]->op == CED__AGGREGATE__OP__COUNT &&
				is_column(spec, spec->aggregates[i]->args[0], column);
	return uses > 0;
}

/*
 * Lists the columns that the spec reads as digits and the part holds as strings.
 * Returns false if the part holds a column in a narrower type than the spec's.
 */
static bool
compare_columns(CedHost *host, const CedPart *part, const Ced__ScanSpec *spec, List **strings)
{
	MemoryContext reading =
		AllocSetContextCreate(CurrentMemoryContext, "ced footer", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(reading);
	const CedSegment *segment = ced_segment_open(host->open(host, part), part->checksum);
	bool is_narrower = false;

	MemoryContextSwitchTo(caller);
	for (int i = 0; i < (int) spec->n_columns; i++)
	{
		int column = part->column_map[i];

		if (column < 0 || (size_t) column >= segment->footer->n_columns ||
			segment->footer->columns[column]->type == spec->columns[i]->type)
			continue;
		if (ced_scan_column_scale(spec->columns[i]) >= 0)
			*strings = lappend_int(*strings, i);
		else
			is_narrower = true;
	}
	MemoryContextDelete(reading);
	return !is_narrower;
}

static Ced__ScanSpec *
copy_spec(const Ced__ScanSpec *spec)
{
	StringInfoData packed;

	initStringInfo(&packed);
	ced_message_append(&packed, &spec->base);
	return ced_message_unpack(&ced__scan_spec__descriptor, packed.data, packed.len);
}

const Ced__ScanSpec *
ced_old_cloud_spec(CedHost *host, const CedPart *part, const Ced__ScanSpec *spec)
{
	List *columns = NIL;
	Ced__ScanSpec *copy;
	ListCell *cell;

	if (!compare_columns(host, part, spec, &columns))
		return NULL;
	if (columns == NIL)
		return spec;
	copy = copy_spec(spec);
	foreach(cell, columns)
	{
		uint32 column = lfirst_int(cell);

		if (copy == NULL || needs_digits(spec, column))
			return NULL;
		ced__scan_column__init(copy->columns[column]);
		copy->columns[column]->type = NUMERICOID;
		for (uint32 i = 0; i < spec->n_exprs; i++)
			if (is_column(spec, i, column))
				copy->exprs[i]->type = NUMERICOID;
	}
	return copy;
}
