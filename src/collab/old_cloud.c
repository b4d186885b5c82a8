/*
 * old_cloud.c
 *		Restates a spec for a segment that holds numerics as strings.
 *
 * A later engine converts those to digits as it reads them.  One of level 1 can
 * only pass them on and tell them from NULL, so the edge converts its reply.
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

/* The numbers of the columns that the spec reads as digits and the part holds as strings. */
static List *
columns_of_strings(CedHost *host, const CedPart *part, const Ced__ScanSpec *spec)
{
	MemoryContext reading = NULL;
	const CedSegment *segment = NULL;
	List *columns = NIL;

	for (int i = 0; i < (int) spec->n_columns; i++)
	{
		if (ced_scan_column_scale(spec->columns[i]) < 0 || part->column_map[i] < 0)
			continue;
		if (segment == NULL)
		{
			MemoryContext caller = CurrentMemoryContext;

			reading = AllocSetContextCreate(caller, "ced footer", ALLOCSET_SMALL_SIZES);
			MemoryContextSwitchTo(reading);
			segment = ced_segment_open(host->open(host, part), part->checksum);
			MemoryContextSwitchTo(caller);
		}
		if (ced_segment_has_column(segment, part->column_map[i], NUMERICOID, -1))
			columns = lappend_int(columns, i);
	}
	if (reading != NULL)
		MemoryContextDelete(reading);
	return columns;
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
	List *columns = columns_of_strings(host, part, spec);
	Ced__ScanSpec *copy;
	ListCell *cell;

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
