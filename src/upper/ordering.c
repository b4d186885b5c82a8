/*
 * ordering.c
 *		A radix sort from the most significant digit, one key at a time.
 *
 * A digit is a slice of the range that the keys span, so it adapts to any kind of number.
 * Datums are first replaced by their ranks.  Rows that are in order already cost one look.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "upper/ordering.h"

#define MAX_DIGIT_BITS 11

/* So few are sorted by insertion. */
#define FEW_ITEMS 20

typedef struct CedSortItem
{
	int64 key;
	uint32 row;
} CedSortItem;

CedOrdering *
ced_ordering_create(CedComparison *keys, int nkeys, const CedRowStore *store)
{
	CedOrdering *ordering = palloc0(sizeof(CedOrdering));

	ordering->keys = keys;
	ordering->nkeys = nkeys;
	ordering->store = store;
	ordering->ranks = palloc0(nkeys * sizeof(uint32 *));
	ordering->rows = palloc(0);
	ordering->items = palloc(0);
	return ordering;
}

void
ced_ordering_begin(CedOrdering *ordering, uint32 count)
{
	if (count > ordering->capacity)
	{
		ordering->rows = ced_reserve(ordering->rows, sizeof(uint32), &ordering->capacity, count);
		pfree(ordering->items);
		ordering->items = MemoryContextAllocHuge(GetMemoryChunkContext(ordering),
												 ordering->capacity * (2 * sizeof(CedSortItem)));
	}
	for (uint32 row = 0; row < count; row++)
		ordering->rows[row] = row;
	for (int i = 0; i < ordering->nkeys; i++)
	{
		ced_comparison_forget(&ordering->keys[i]);
		ordering->ranks[i] = NULL;
	}
}

static int
compare_codes(const void *a, const void *b, void *arg)
{
	CedComparison *key = arg;

	return ApplySortComparator(key->values[*(const uint32 *) a], false,
							   key->values[*(const uint32 *) b], false, &key->order);
}

/* The result lives as long as the key's codes. */
static uint32 *
rank_datums(CedComparison *key, const CedStoredColumn *column, uint32 count)
{
	uint32 *ranks = MemoryContextAllocHuge(key->memory, count * sizeof(uint32));
	uint32 *codes;
	uint32 *rank_of;

	for (uint32 row = 0; row < count; row++)
	{
		CHECK_FOR_INTERRUPTS();
		if (ced_stored_isnull(column, row))
			ranks[row] = 0;
		else if (row > 0 && column->words[row] == column->words[row - 1] &&
				 !ced_stored_isnull(column, row - 1))
			ranks[row] = ranks[row - 1];
		else
			ranks[row] = (uint32) ced_comparison_code(key, (Datum) column->words[row], true);
	}
	codes = MemoryContextAllocHuge(key->memory, (key->ncodes + 1) * (2 * sizeof(uint32)));
	rank_of = codes + key->ncodes;
	rank_of[0] = 0;
	for (uint32 code = 0; code < key->ncodes; code++)
		codes[code] = code;
	qsort_interruptible(codes, key->ncodes, sizeof(uint32), compare_codes, key);
	for (uint32 rank = 0; rank < key->ncodes; rank++)
		rank_of[codes[rank]] = rank;
	for (uint32 row = 0; row < count; row++)
		ranks[row] = rank_of[ranks[row]];
	return ranks;
}

static inline void
sort_few(CedSortItem *items, uint32 count)
{
	for (uint32 i = 1; i < count; i++)
	{
		CedSortItem item = items[i];
		uint32 at = i;

		for (; at > 0 && items[at - 1].key > item.key; at--)
			items[at] = items[at - 1];
		items[at] = item;
	}
}

/* How far to shift a distance from the least key, so that "bits" bits are left. */
static inline int
digit_shift(int64 least, int64 greatest, int bits)
{
	return Max(ced_bit_width((uint64) greatest - (uint64) least) - bits, 0);
}

static inline uint32
digit_of(int64 key, int64 least, int shift)
{
	return (uint32) (((uint64) key - (uint64) least) >> shift);
}

static void
sort_items(CedSortItem *items, CedSortItem *spare, uint32 count)
{
	int bits = Min(ced_bit_width(count), MAX_DIGIT_BITS);
	uint32 places[(1 << MAX_DIGIT_BITS) + 1];
	int64 least = items[0].key;
	int64 greatest = least;
	bool falls = false;
	uint32 ndigits;
	int shift;

	CHECK_FOR_INTERRUPTS();
	for (uint32 i = 1; i < count; i++)
	{
		least = Min(least, items[i].key);
		greatest = Max(greatest, items[i].key);
		falls |= items[i].key < items[i - 1].key;
	}
	if (!falls)
		return;
	shift = digit_shift(least, greatest, bits);
	ndigits = digit_of(greatest, least, shift) + 1;
	memset(places, 0, (ndigits + 1) * sizeof(uint32));
	for (uint32 i = 0; i < count; i++)
		places[digit_of(items[i].key, least, shift) + 1]++;
	for (uint32 digit = 1; digit < ndigits; digit++)
		places[digit] += places[digit - 1];
	for (uint32 i = 0; i < count; i++)
		spare[places[digit_of(items[i].key, least, shift)]++] = items[i];
	memcpy(items, spare, count * sizeof(CedSortItem));
	if (shift == 0)
		return;

	/* What the large digits leave unsorted is never far from its place. */
	for (uint32 digit = 0, start = 0; digit < ndigits; start = places[digit++])
		if (places[digit] - start > FEW_ITEMS)
			sort_items(items + start, spare, places[digit] - start);
	sort_few(items, count);
}

/* Makes an item for each row that is not NULL, and moves the others to the front. */
static uint32
make_items(CedOrdering *ordering, int number, uint32 *rows, uint32 count, CedSortItem *items)
{
	CedComparison *key = &ordering->keys[number];
	const CedStoredColumn column = ordering->store->columns[key->column];
	int64 flip = key->descends ? -1 : 0;
	bool is_float = key->is_float;
	const uint32 *ranks;
	uint32 nitems = 0;

	if (key->carrier.is_datum && ordering->ranks[number] == NULL)
		ordering->ranks[number] = rank_datums(key, &column, ordering->store->count);
	ranks = ordering->ranks[number];
	for (uint32 i = 0; i < count; i++)
	{
		uint32 row = rows[i];

		if (unlikely(ced_stored_isnull(&column, row)))
			rows[i - nitems] = row;
		else
			items[nitems++] = (CedSortItem){
				ranks != NULL ? ranks[row] : ced_plain_word(is_float, column.words[row]) ^ flip,
				row};
	}
	return nitems;
}

void
ced_ordering_sort(CedOrdering *ordering, int first_key, uint32 first, uint32 end)
{
	uint32 *rows = ordering->rows;
	uint32 first_null = first;
	uint32 nnulls;
	uint32 nitems;
	CedSortItem *items = ordering->items + first;

	if (end - first < 2 || first_key == ordering->nkeys)
		return;
	check_stack_depth();
	nitems = make_items(ordering, first_key, rows + first, end - first, items);
	nnulls = end - first - nitems;
	if (ordering->keys[first_key].nulls_first)
	{
		first += nnulls;
		items = nnulls > 0 ? memmove(items + nnulls, items, nitems * sizeof(CedSortItem)) : items;
	}
	else
	{
		first_null += nitems;
		memmove(rows + first_null, rows + first, nnulls * sizeof(uint32));
	}
	if (nitems > FEW_ITEMS)
		sort_items(items, ordering->items + ordering->capacity, nitems);
	else
		sort_few(items, nitems);
	for (uint32 i = 0; i < nitems; i++)
		rows[first + i] = items[i].row;

	/* Each of these uses the items of its own range alone. */
	for (uint32 i = 0, next; first_key + 1 < ordering->nkeys && i < nitems; i = next)
	{
		for (next = i + 1; next < nitems && items[next].key == items[i].key;)
			next++;
		if (next > i + 1)
			ced_ordering_sort(ordering, first_key + 1, first + i, first + next);
	}
	ced_ordering_sort(ordering, first_key + 1, first_null, first_null + nnulls);
}

void
ced_ordering_sort_runs(CedOrdering *ordering, int first_key, uint32 first, uint32 end)
{
	uint32 *rows = ordering->rows + first;
	uint32 count = end - first;
	uint32 nruns = 0;
	bool *starts;

	if (count <= FEW_ITEMS)
	{
		ced_ordering_sort(ordering, first_key, first, end);
		return;
	}
	starts = MemoryContextAllocHuge(CurrentMemoryContext, (size_t) count + 1);
	starts[0] = starts[count] = true;
	ced_mark_changes(ordering->keys + first_key, ordering->nkeys - first_key, ordering->store,
					 first + 1, end, starts + 1);
	for (uint32 i = 0; i < count; i++)
	{
		rows[nruns] = first + i;
		nruns += starts[i];
	}
	ced_ordering_sort(ordering, first_key, first, first + nruns);

	/* From the back, so that no run is overwritten before its turn. */
	for (uint32 run = nruns, at = count; at > run;)
	{
		uint32 row = rows[--run];
		const bool *next = starts + (row - first) + 1;
		uint32 length = *next ? 1 : (uint32) ((bool *) memchr(next, true, end - row) - next) + 1;

		at -= length;
		for (uint32 i = 0; i < length; i++)
			rows[at + i] = row + i;
	}
	pfree(starts);
}

CED_VECTORISED static void
find_extremes(const int64 *words, uint32 count, int64 *least, int64 *greatest)
{
	int64 low = words[0];
	int64 high = words[0];

	for (uint32 i = 0; i < count; i++)
	{
		low = Min(low, words[i]);
		high = Max(high, words[i]);
	}
	*least = low;
	*greatest = high;
}

/* Each round keeps the words that have the digit of the one at "rank", or of the next. */
void
ced_select_words(const int64 *words, uint32 count, uint32 rank, int64 *scratch, int64 found[2])
{
	Assert(rank < count);
	for (;;)
	{
		int bits = Min(ced_bit_width(count), MAX_DIGIT_BITS);
		uint32 counts[1 << MAX_DIGIT_BITS];
		uint32 digit = 0;
		uint32 kept = 0;
		int64 least;
		int64 greatest;
		int shift;

		CHECK_FOR_INTERRUPTS();
		find_extremes(words, count, &least, &greatest);
		found[0] = found[1] = least;
		if (least == greatest)
			return;
		shift = digit_shift(least, greatest, bits);
		memset(counts, 0, sizeof(uint32) << bits);
		for (uint32 i = 0; i < count; i++)
			counts[digit_of(words[i], least, shift)]++;
		for (; rank >= counts[digit]; digit++)
			rank -= counts[digit];
		if (rank + 1 == counts[digit])
		{
			found[1] = greatest;
			for (uint32 i = 0; i < count; i++)
				if (digit_of(words[i], least, shift) > digit)
					found[1] = Min(found[1], words[i]);
				else
					found[0] = Max(found[0], words[i]);
			return;
		}
		for (uint32 i = 0; i < count; i++)
			if (unlikely(digit_of(words[i], least, shift) == digit))
				scratch[kept++] = words[i];
		words = scratch;
		count = kept;
	}
}
