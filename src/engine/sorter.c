/*
 * sorter.c
 *		Passes labelled strings through a sort of bytea values.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/typcache.h"

#include "compat.h"
#include "engine/sorter.h"

#define HEADER_SIZE (VARHDRSZ + sizeof(uint64))

void
ced_sorter_add(CedSorter *sorter, int64 label, const char *bytes, size_t length)
{
	StringInfo input = &sorter->input;

	Assert(!sorter->is_sorted && length > 0);
	if (sorter->sort == NULL)
	{
		sorter->sort =
			tuplesort_begin_datum(BYTEAOID, lookup_type_cache(BYTEAOID, TYPECACHE_LT_OPR)->lt_opr,
								  InvalidOid, false, work_mem, NULL, TUPLESORT_NONE);
		initStringInfo(input);
	}
	memcpy(input->data + VARHDRSZ, &(uint64){ced_sortable(label)}, sizeof(uint64));
	input->len = HEADER_SIZE;
	appendBinaryStringInfo(input, bytes, (int) length);
	SET_VARSIZE(input->data, input->len);
	tuplesort_putdatum(sorter->sort, PointerGetDatum(input->data), false);
}

bool
ced_sorter_advance(CedSorter *sorter, size_t prefix)
{
	char *last =
		sorter->current.left > 0 ? unconstify(char *, sorter->current.next) - HEADER_SIZE : NULL;
	char *next = NULL;
	Datum datum;
	bool isnull;
	bool same;

	CHECK_FOR_INTERRUPTS();
	Assert(prefix <= sorter->current.left);
	if (sorter->sort != NULL && !sorter->is_sorted)
		tuplesort_performsort(sorter->sort);
	sorter->is_sorted = true;
	sorter->current.left = 0;
	if (sorter->sort != NULL && ced_tuplesort_getdatum(sorter->sort, &datum, &isnull))
	{
		next = DatumGetPointer(datum);
		sorter->current =
			(CedCursor){next + HEADER_SIZE, VARSIZE(next) - HEADER_SIZE, "a sorted group"};
	}
	same = last != NULL && next != NULL && sorter->current.left >= prefix &&
		   memcmp(VARDATA(last), VARDATA(next), sizeof(uint64) + prefix) == 0;
	if (last != NULL)
		pfree(last);
	return same;
}

void
ced_sorter_end(CedSorter *sorter)
{
	if (sorter->sort != NULL)
		tuplesort_end(sorter->sort);
	*sorter = (CedSorter){0};
}
