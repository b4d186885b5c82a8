/*
 * row_index.c
 *		Compares rows by a hash of 64 bits, which is computed a column at a time.
 *
 * The seed is secret, so that nobody can make up a row that passes for another.  Values count
 * as they are stored: widening a type changes no hash, and 0 differs from -0.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "store/description.h"
#include "store/row_index.h"
#include "store/segments.h"

static CedSegment *
open_archived(const CedRowSet *set)
{
	return ced_store_open(NULL, &set->info, SnapshotSelf);
}

CedRowSet *
ced_row_set_create(const CedSegmentInfo *segment, const Ced__Description *description, void *owner)
{
	CedRowSet *set = palloc(sizeof(CedRowSet));

	*set = (CedRowSet){*segment,
					   description,
					   palloc(CED_BITMAP_BYTES(segment->nrows)),
					   ced_live_rows(segment),
					   open_archived,
					   owner};
	for (int i = 0; i < (int) CED_PIECES(segment->nrows, 64); i++)
		set->rows[i] = ced_word_mask(i, 0, (int) segment->nrows) &
					   ~(segment->deleted != NULL ? segment->deleted[i] : 0);
	return set;
}

static uint64
seed(void)
{
	static uint64 secret = 0;

	if (secret == 0 && !pg_strong_random(&secret, sizeof(secret)))
		elog(ERROR, "could not generate a random seed");
	return secret;
}

static inline uint64
mix(uint64 hash, uint64 value)
{
	hash = (hash ^ value) * UINT64CONST(0x9e3779b97f4a7c15);
	hash = (hash ^ (hash >> 32)) * UINT64CONST(0xd1342543de82ef95);
	return hash ^ (hash >> 29);
}

static uint64
hash_string(const void *bytes, size_t length)
{
	return hash_bytes_extended(length > 0 ? bytes : "", (int) length, seed());
}

static void
mix_fill(const CedRowSet *set, AttrNumber attnum, uint64 *hashes)
{
	const Ced__ArchiveColumn *column = ced_description_column(set->description, attnum);
	const Ced__Value *fill = column != NULL ? column->fill : NULL;
	uint64 value = seed();
	CedCodec codec;

	if (fill != NULL)
	{
		ced_codec_init(&codec, column->type, column->typmod);
		value = codec.kind == CED_BYTES ? hash_string(fill->data.data, fill->data.len)
										: (uint64) fill->number;
	}
	for (uint32 row = 0; row < set->info.nrows; row++)
		hashes[row] = mix(hashes[row], value);
}

static void
mix_column(const CedRowSet *set, const CedSegment *segment, int place, uint64 *hashes)
{
	Oid type = segment->footer->columns[place]->type;
	CedColumnReader *reader = ced_segment_column(segment, place, type);
	CedVector *vector = ced_vector_create(CurrentMemoryContext, type);
	uint64 null = seed();

	for (int page = 0; page < (int) CED_PIECES(set->info.nrows, CED_PAGE_ROWS); page++)
	{
		uint64 *hash = hashes + (size_t) page * CED_PAGE_ROWS;
		const bytea *string = NULL;
		uint64 value = 0;

		CHECK_FOR_INTERRUPTS();
		ced_column_read_page(reader, page, vector);
		for (int row = 0; row < vector->nrows; row++)
		{
			bool is_null = ced_vector_isnull(vector, row);

			if (!is_null && vector->kind != CED_BYTES)
				value = (uint64) ced_vector_number(vector, row);
			else if (!is_null && ced_vector_entry(vector, row) != string)
			{
				string = ced_vector_entry(vector, row);
				value = hash_string(VARDATA(string), ced_entry_length(string));
			}
			hash[row] = mix(hash[row], is_null ? null : value);
		}
	}
}

/* Of all the segment's rows */
static uint64 *
hash_rows(const CedRowSet *set, List *attnums)
{
	uint64 *hashes = palloc(set->info.nrows * sizeof(uint64));
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced hashing", ALLOCSET_DEFAULT_SIZES));
	const CedSegment *segment = set->open(set);
	uint64 start = mix(seed(), 0);

	for (uint32 row = 0; row < set->info.nrows; row++)
		hashes[row] = start;
	foreach_int(attnum, attnums)
	{
		int place = ced_segment_find_column(&set->info, (AttrNumber) attnum);

		if (place >= 0)
			mix_column(set, segment, place, hashes);
		else
			mix_fill(set, (AttrNumber) attnum, hashes);
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return hashes;
}

static bool
is_near(const CedRowSet *set, List *others)
{
	CHECK_FOR_INTERRUPTS();
	foreach_ptr(const CedRowSet, other, set->count > 0 ? others : NIL)
		if (other->count > 0 && other->info.min_time <= set->info.max_time &&
			other->info.max_time >= set->info.min_time)
			return true;
	return false;
}

static int
by_min_time(const ListCell *a, const ListCell *b)
{
	int64 left = ((const CedRowSet *) lfirst(a))->info.min_time;
	int64 right = ((const CedRowSet *) lfirst(b))->info.min_time;

	return (left > right) - (left < right);
}

List *
ced_row_sets_near(List *sets, List *others)
{
	List *near = NIL;

	foreach_ptr(CedRowSet, set, sets)
		if (is_near(set, others))
			near = lappend(near, set);
	list_sort(near, by_min_time);
	return near;
}

static void
index_set(CedRowIndex *index, CedRowSet *set, int32 *count)
{
	uint64 *hashes = hash_rows(set, index->attnums);

	for (uint32 row = 0; row < set->info.nrows; row++)
		if (ced_bit_test(set->rows, row))
		{
			uint32 known = index->codes.dictionary.count;
			uint32 code = ced_dictionary_add(&index->codes, &hashes[row], sizeof(uint64));

			index->rows[*count] = (CedIndexedRow){set, row, code < known ? index->last[code] : -1};
			index->last[code] = (*count)++;
		}
	pfree(hashes);
}

CedRowIndex *
ced_row_index_build(List **sets, List *attnums)
{
	CedRowIndex *index = palloc0(sizeof(CedRowIndex));
	size_t wanted = 0;
	size_t read = 0;
	int32 count = 0;

	foreach_ptr(CedRowSet, set, *sets)
	{
		if ((read += set->info.nrows) > CED_MAX_SEGMENT_ROWS)
			break;
		wanted += set->count;
		index->sets = lappend(index->sets, set);
	}
	Assert(index->sets != NIL);
	*sets = list_delete_first_n(*sets, list_length(index->sets));
	index->attnums = attnums;
	index->rows = palloc(wanted * sizeof(CedIndexedRow));
	index->last = palloc(wanted * sizeof(int32));
	ced_dictionary_init(&index->codes);
	foreach_ptr(CedRowSet, set, index->sets)
		index_set(index, set, &count);
	Assert((size_t) count == wanted);
	return index;
}

int32 *
ced_row_index_look_up(const CedRowIndex *index, const CedRowSet *set)
{
	uint64 *hashes;
	int32 *codes;

	if (!is_near(set, index->sets))
		return NULL;
	hashes = hash_rows(set, index->attnums);
	codes = palloc(set->info.nrows * sizeof(int32));
	for (uint32 row = 0; row < set->info.nrows; row++)
		codes[row] = ced_bit_test(set->rows, row)
						 ? ced_dictionary_find(&index->codes, &hashes[row], sizeof(uint64))
						 : -1;
	pfree(hashes);
	return codes;
}

const CedIndexedRow *
ced_row_index_take(CedRowIndex *index, int32 code)
{
	const CedIndexedRow *taken;

	if (code < 0 || index->last[code] < 0)
		return NULL;
	taken = &index->rows[index->last[code]];
	index->last[code] = taken->previous;
	ced_row_set_remove(taken->set, taken->row);
	return taken;
}

static void
cancel(CedRowIndex *index, CedRowSet *set)
{
	int32 *codes = ced_row_index_look_up(index, set);

	if (codes == NULL)
		return;
	for (uint32 row = 0; row < set->info.nrows; row++)
		if (ced_row_index_take(index, codes[row]) != NULL)
			ced_row_set_remove(set, row);
	pfree(codes);
}

void
ced_row_sets_cancel(List *left, List *right, List *attnums)
{
	List *rest = ced_row_sets_near(left, right);
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced row index", ALLOCSET_DEFAULT_SIZES));

	for (; rest != NIL; MemoryContextReset(CurrentMemoryContext))
	{
		CedRowIndex *index = ced_row_index_build(&rest, attnums);

		foreach_ptr(CedRowSet, set, right)
			cancel(index, set);
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}
