/*
 * collapsed.c
 *		A store of group records that keeps to work_mem.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "fdw/collapsed.h"

struct CedCollapsed
{
	MemoryContext context;
	Tuplestorestate *store;
	TupleTableSlot *slot; /* of one string of records */
};

CedCollapsed *
ced_collapsed_create(void)
{
	CedCollapsed *collapsed = palloc(sizeof(CedCollapsed));
	TupleDesc shape = CreateTemplateTupleDesc(1);

	TupleDescInitBuiltinEntry(shape, 1, "records", TEXTOID, -1, 0);
	collapsed->context = CurrentMemoryContext;
	collapsed->store = tuplestore_begin_heap(false, false, work_mem);
	collapsed->slot = MakeSingleTupleTableSlot(shape, &TTSOpsMinimalTuple);
	return collapsed;
}

void
ced_collapsed_fill(CedCollapsed *collapsed, CedCollab *collab)
{
	CedCursor records;

	while (ced_collab_next_groups(collab, &records))
	{
		Datum string = PointerGetDatum(cstring_to_text_with_len(records.next, (int) records.left));
		bool isnull = false;

		tuplestore_putvalues(collapsed->store, collapsed->slot->tts_tupleDescriptor, &string,
							 &isnull);
		pfree(DatumGetPointer(string));
	}
}

bool
ced_collapsed_next(CedCollapsed *collapsed, CedCursor *records)
{
	MemoryContext caller = MemoryContextSwitchTo(collapsed->context);
	bool found = tuplestore_gettupleslot(collapsed->store, true, false, collapsed->slot);
	const text *string;
	bool isnull;

	MemoryContextSwitchTo(caller);
	if (!found)
		return false;
	string = DatumGetTextPP(slot_getattr(collapsed->slot, 1, &isnull));
	*records = (CedCursor){VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string), "a list of groups"};
	return true;
}

void
ced_collapsed_end(CedCollapsed *collapsed)
{
	ExecDropSingleTupleTableSlot(collapsed->slot);
	tuplestore_end(collapsed->store);
}
