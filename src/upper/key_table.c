/*
 * key_table.c
 *		A hash table that is seldom asked.
 *
 * Time series repeat themselves.  A row mostly has the key of the row before, or else the key
 * that followed that one earlier, as when one series after another goes through the same times.
 * Only if both guesses fail is a key hashed.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "upper/key_table.h"

#define MIN_BITS 8

/* No code has this word, nor has a value of any type but int8. */
#define NULL_WORD (PG_INT64_MIN + 1)

/* Shorter runs, on average, are not worth looking for. */
#define SHORT_RUN 16

/* The slots of a table with more keys are mostly not in the processor's cache. */
#define CACHED_KEYS 16384

#define RECENT_DATUMS 61

static bool
needs_null_mark(const CedComparison *key)
{
	return key->carrier.type == INT8OID && !key->carrier.is_datum;
}

CedKeyTable *
ced_key_table_create(CedComparison *keys, int nkeys)
{
	CedKeyTable *table = palloc0(sizeof(CedKeyTable));

	table->keys = keys;
	table->nkeys = nkeys;
	for (int i = 0; i < nkeys; i++)
		table->width += 1 + needs_null_mark(&keys[i]);
	table->words = palloc(table->width * sizeof(int64 *));
	table->scratch = palloc(table->width * sizeof(*table->scratch));
	table->stored = palloc(0);
	table->bits = MIN_BITS;
	table->slots = palloc0(sizeof(uint32) << MIN_BITS);
	return table;
}

void
ced_key_table_clear(CedKeyTable *table)
{
	if (table->hashed > 0)
		memset(table->slots, 0, sizeof(uint32) << table->bits);
	table->count = table->hashed = table->last = 0;
	for (int i = 0; i < table->nkeys; i++)
		ced_comparison_forget(&table->keys[i]);
}

size_t
ced_key_table_memory(const CedKeyTable *table)
{
	size_t size = table->count * (table->width * sizeof(int64) + 3 * sizeof(uint32));

	for (int i = 0; i < table->nkeys; i++)
		size += ced_comparison_memory(&table->keys[i]);
	return size;
}

static void
encode_datums(CedComparison *key, CedVector *vector, const CedRows *rows, bool add, int64 *codes)
{
	const int64 *words = ced_words(vector);
	CedRows present = *rows;
	int recent[RECENT_DATUMS];
	int first;
	int end;

	ced_rows_intersect(&present, &vector->valid);
	first = ced_rows_next(&present, 0);
	end = ced_rows_end(&present);
	if (first < end && ced_words_agree(words, first, end))
	{
		int64 code = ced_comparison_code(key, (Datum) words[first], add);

		for (int row = first; row < end; row++)
			codes[row] = code;
		return;
	}
	memset(recent, -1, sizeof(recent));
	ced_foreach_row(row, &present)
	{
		int *earlier = &recent[(uint32) words[row] % RECENT_DATUMS];

		codes[row] = *earlier >= 0 && words[*earlier] == words[row]
						 ? codes[*earlier]
						 : ced_comparison_code(key, (Datum) words[row], add);
		*earlier = row;
	}
}

/* Returns words that are equal exactly where the values are. */
static const int64 *
encode(CedComparison *key, CedVector *vector, const CedRows *rows, bool add, int64 *own)
{
	int end = ced_rows_end(rows);
	CedRows nulls = *rows;

	if (key->carrier.is_datum)
		encode_datums(key, vector, rows, add, own);
	else if (key->is_float)
	{
		const int64 *keys = ced_vector_keys(vector);

		for (int row = 0; row < end; row++)
			own[row] = ced_comparable_key(true, keys[row]);
	}
	else if (vector->has_nulls)
		memcpy(own, ced_vector_keys(vector), end * sizeof(int64));
	else
		return ced_vector_keys(vector);
	ced_rows_subtract(&nulls, &vector->valid);
	ced_foreach_row(row, &nulls)
		own[row] = NULL_WORD;
	return own;
}

/* For a key that has one value in these rows */
static const int64 *
encode_constant(CedComparison *key, int64 word, bool add, int first, int end, int64 *own)
{
	word = key->carrier.is_datum ? ced_comparison_code(key, (Datum) word, add)
								 : ced_plain_word(key->is_float, word);
	for (int row = first; row < end; row++)
		own[row] = word;
	return own;
}

/* Returns true if all rows have one key.  Then only the first of them has its words. */
static bool
load(CedKeyTable *table, CedVector **vectors, const CedRows *rows, bool add)
{
	static const int64 zeros[CED_PAGE_ROWS];
	int first = ced_rows_next(rows, 0);
	int end = ced_rows_end(rows);
	uint64 constant = 0;
	int word = 0;

	for (int i = 0; i < Min(table->nkeys, 63); i++)
	{
		CedVector *vector = vectors[table->keys[i].column];

		constant |= (uint64) (!vector->has_nulls && ced_vector_agrees(vector, first, end)) << i;
	}
	if (pg_popcount64(constant) == table->nkeys)
		end = first + 1;
	for (CedComparison *key = table->keys; key < table->keys + table->nkeys; key++)
	{
		CedVector *vector = vectors[key->column];

		table->words[word] = constant & 1 ? encode_constant(key, ced_vector_number(vector, first),
															add, first, end, table->scratch[word])
										  : encode(key, vector, rows, add, table->scratch[word]);
		constant >>= 1;
		word++;
		if (!needs_null_mark(key))
			continue;
		table->words[word] = vector->has_nulls ? table->scratch[word] : zeros;
		if (vector->has_nulls)
			ced_foreach_row(row, rows)
				table->scratch[word][row] = ced_vector_isnull(vector, row);
		word++;
	}
	Assert(word == table->width);
	return end == first + 1;
}

static inline uint32
first_slot(const CedKeyTable *table, uint64 hash)
{
	return (uint32) (hash * UINT64CONST(0xd6e8feb86659fd93) >> (64 - table->bits));
}

static pg_attribute_always_inline bool
is_key_of(const CedKeyTable *table, int width, uint32 number, int row)
{
	const int64 *stored = table->stored + (size_t) number * width;
	int64 differences = 0;

	for (int i = 0; i < width; i++)
		differences |= stored[i] ^ table->words[i][row];
	return differences == 0;
}

/* Gives every key a slot, and leaves room for those of one more batch. */
static pg_noinline void
make_slots(CedKeyTable *table)
{
	uint32 mask;

	if ((table->count + CED_PAGE_ROWS) > ((uint64) 1 << table->bits) / 2)
	{
		pfree(table->slots);
		table->bits = pg_ceil_log2_32(Max(2 * (table->count + CED_PAGE_ROWS),
										  table->count > CACHED_KEYS ? table->expected : 0)) +
					  1;
		table->slots =
			MemoryContextAllocExtended(GetMemoryChunkContext(table), sizeof(uint32) << table->bits,
									   MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
		table->hashed = 0;
	}
	mask = (uint32) (((uint64) 1 << table->bits) - 1);
	for (; table->hashed < table->count; table->hashed++)
	{
		uint64 hash = 0;
		uint32 at;

		for (int i = 0; i < table->width; i++)
			hash = ced_hash_word(hash, table->stored[(size_t) table->hashed * table->width + i]);
		for (at = first_slot(table, hash); table->slots[at] != 0;)
			at = (at + 1) & mask;
		table->slots[at] = table->hashed + 1;
	}
}

static pg_attribute_always_inline uint32
slot_of_row(const CedKeyTable *table, int width, int row)
{
	uint64 hash = 0;

	for (int i = 0; i < width; i++)
		hash = ced_hash_word(hash, table->words[i][row]);
	return first_slot(table, hash);
}

static pg_attribute_always_inline uint32
find_row(CedKeyTable *table, int width, int row, bool add, CedRows *added)
{
	uint32 mask = (uint32) (((uint64) 1 << table->bits) - 1);
	uint32 at;

	if (table->last + 1 < table->count && is_key_of(table, width, table->last + 1, row))
		return ++table->last;
	if (table->last < table->count && is_key_of(table, width, table->last, row))
		return table->last;
	table->probes++;
	for (at = slot_of_row(table, width, row); table->slots[at] != 0; at = (at + 1) & mask)
		if (is_key_of(table, width, table->slots[at] - 1, row))
			return table->last = table->slots[at] - 1;
	if (!add)
		return CED_NO_ROW;
	for (int i = 0; i < width; i++)
		table->stored[(size_t) table->count * width + i] = table->words[i][row];
	ced_bit_set(added->words, row);
	table->last = table->count;
	table->slots[at] = table->hashed = ++table->count;
	return table->last;
}

/* The first of the rows after "row" that has another key, or "end". */
static int
run_end(const CedKeyTable *table, const CedRows *rows, int row, int end)
{
	for (int i = 0; i < table->width; i++)
	{
		const int64 *words = table->words[i];
		int at = row + 1;

		if (ced_words_agree(words, row, end))
			continue;
		while (at < end && (words[at] == words[row] || !ced_bit_test(rows->words, at)))
			at++;
		end = at;
	}
	return end;
}

/* Returns the row at which the runs have turned out too short, or the end of the rows. */
static int
find_runs(CedKeyTable *table, const CedRows *rows, int end, bool is_one_run, bool add,
		  CedNumbering *result)
{
	int first = ced_rows_next(rows, 0);
	int row = first;

	for (result->nruns = 0; row < end && result->nruns < CED_MAX_RUNS &&
							(result->nruns < 3 || row - first >= result->nruns * SHORT_RUN);)
	{
		uint32 number = find_row(table, table->width, row, add, &result->added);
		int next = is_one_run ? end : run_end(table, rows, row, end);

		result->starts[result->nruns++] = row;
		for (; row < next; row++)
			result->numbers[row] = number;
	}
	result->starts[result->nruns] = row;
	return row;
}

static pg_attribute_always_inline void
find_rows(CedKeyTable *table, int width, const CedRows *rows, bool add, CedNumbering *result)
{
	CedKeyTable local = *table; /* which the compiler can keep in registers */

	if (local.count > CACHED_KEYS && local.probes > CED_PAGE_ROWS / 4)
		ced_foreach_row(row, rows)
			__builtin_prefetch(&local.slots[slot_of_row(&local, width, row)]);
	local.probes = 0;
	ced_foreach_row(row, rows)
		result->numbers[row] = find_row(&local, width, row, add, &result->added);
	*table = local;
}

void
ced_key_table_find(CedKeyTable *table, CedVector **vectors, const CedRows *rows, bool add,
				   CedNumbering *result)
{
	int end = ced_rows_end(rows);
	CedRows left = *rows;
	CedRows done;
	bool is_one_run;

	Assert(end > 0 && table->count <= CED_MAX_STORED_ROWS + CED_PAGE_ROWS);
	is_one_run = load(table, vectors, rows, add);
	if (add)
	{
		table->stored = ced_reserve(table->stored, table->width * sizeof(int64), &table->capacity,
									table->count + CED_PAGE_ROWS);
		make_slots(table);
	}
	ced_rows_fill(&result->added, 0);
	ced_rows_fill(&done, find_runs(table, rows, end, is_one_run, add, result));
	ced_rows_subtract(&left, &done);
	if (ced_rows_empty(&left))
		return;
	result->nruns = 0;
	if (table->width == 1)
		find_rows(table, 1, &left, add, result);
	else if (table->width == 2)
		find_rows(table, 2, &left, add, result);
	else if (table->width == 3)
		find_rows(table, 3, &left, add, result);
	else
		find_rows(table, table->width, &left, add, result);
}
