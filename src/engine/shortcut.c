/*
 * shortcut.c
 *		An open-addressed table from tuples of numbers to groups.
 */
#include "postgres.h"

#include "engine/shortcut.h"

#define MIN_BITS 7
#define MAX_TABLE_BYTES ((size_t) 2 * 1024 * 1024)

/* 2^64 over the golden ratio, which spreads evenly spaced numbers evenly */
#define MULTIPLIER UINT64CONST(0x9e3779b97f4a7c15)

typedef struct Entry
{
	uint32 epoch; /* the entry is free unless this is the table's */
	uint32 group;
	int64 words[FLEXIBLE_ARRAY_MEMBER];
} Entry;

struct CedShortcut
{
	MemoryContext context;
	char *entries;
	int bits;
	int width; /* words in each entry */
	uint32 count;
	uint32 epoch;

	/* The page's tuples, word by word.  A key that has NULLs takes two. */
	int nwords;
	const int64 **words;
	int64 (*scratch)[CED_PAGE_ROWS];
	uint64 layout; /* which keys those are */
	uint64 last_layout;
};

CedShortcut *
ced_shortcut_create(int max_keys)
{
	CedShortcut *shortcut = palloc0(sizeof(CedShortcut));

	shortcut->context = CurrentMemoryContext;
	shortcut->words = palloc(sizeof(int64 *) * 2 * max_keys);
	shortcut->scratch = palloc(sizeof(int64[CED_PAGE_ROWS]) * 2 * max_keys);
	return shortcut;
}

static inline size_t
entry_size(int width)
{
	return offsetof(Entry, words) + width * sizeof(int64);
}

static void
resize(CedShortcut *shortcut, int bits)
{
	char *entries = MemoryContextAllocZero(shortcut->context, entry_size(shortcut->nwords) << bits);

	if (shortcut->entries != NULL)
		pfree(shortcut->entries);
	shortcut->entries = entries;
	shortcut->bits = bits;
	shortcut->width = shortcut->nwords;
	shortcut->count = 0;
	shortcut->epoch = 1;
}

void
ced_shortcut_forget(CedShortcut *shortcut)
{
	shortcut->count = 0;
	if (++shortcut->epoch == 0)
		shortcut->width = 0; /* makes the next page start a clean table */
}

void
ced_shortcut_add_key(CedShortcut *shortcut, CedVector *vector, CedWindow *window,
					 const CedRows *rows)
{
	const int64 *keys = ced_vector_keys(vector);
	int64 *own = shortcut->scratch[shortcut->nwords];

	shortcut->layout = shortcut->layout * 2 + vector->has_nulls;
	shortcut->words[shortcut->nwords++] = window != NULL || vector->has_nulls ? own : keys;
	if (vector->has_nulls)
	{
		int64 *nulls = shortcut->scratch[shortcut->nwords];

		shortcut->words[shortcut->nwords++] = nulls;
		ced_foreach_row(row, rows)
		{
			nulls[row] = ced_vector_isnull(vector, row);
			own[row] =
				nulls[row] ? 0 : (window != NULL ? ced_window_label(window, keys[row]) : keys[row]);
		}
	}
	else if (window != NULL)
		ced_foreach_row(row, rows)
			own[row] = ced_window_label(window, keys[row]);
}

/* The row's entry, or the free one where it belongs. */
static pg_attribute_always_inline Entry *
probe(const CedShortcut *shortcut, int width, int row)
{
	uint64 hash = 0;

	for (int i = 0; i < width; i++)
		hash = ((hash >> 32 | hash << 32) + (uint64) shortcut->words[i][row]) * MULTIPLIER;
	for (uint64 at = hash >> (64 - shortcut->bits);; at = (at + 1) & ((1 << shortcut->bits) - 1))
	{
		Entry *entry = (Entry *) (shortcut->entries + at * entry_size(width));
		uint64 difference = 0;

		for (int i = 0; i < width; i++)
			difference |= entry->words[i] ^ shortcut->words[i][row];
		if (likely(difference == 0) || entry->epoch != shortcut->epoch)
			return entry;
	}
}

static pg_noinline uint32
remember(CedShortcut *shortcut, Entry *entry, int row, uint32 group)
{
	entry->epoch = shortcut->epoch;
	entry->group = group;
	for (int i = 0; i < shortcut->width; i++)
		entry->words[i] = shortcut->words[i][row];

	/* A collision costs a mispredicted branch, so a table stays sparse while it may grow. */
	if ((entry_size(shortcut->width) << (shortcut->bits + 1)) <= MAX_TABLE_BYTES)
	{
		if (++shortcut->count > (1U << shortcut->bits) / 8)
			resize(shortcut, shortcut->bits + 1);
	}
	else if (++shortcut->count > (1U << shortcut->bits) / 2)
		resize(shortcut, shortcut->bits);
	return group;
}

static pg_attribute_always_inline void
find_rows(CedShortcut *shortcut, int width, const CedRows *rows, uint32 *restrict groups,
		  uint32 (*find)(void *arg, int row), void *arg)
{
	ced_foreach_row(row, rows)
	{
		Entry *entry = probe(shortcut, width, row);

		groups[row] = likely(entry->epoch == shortcut->epoch)
						  ? entry->group
						  : remember(shortcut, entry, row, find(arg, row));
	}
}

void
ced_shortcut_find(CedShortcut *shortcut, const CedRows *rows, uint32 *groups,
				  uint32 (*find)(void *arg, int row), void *arg)
{
	if (shortcut->layout != shortcut->last_layout)
		ced_shortcut_forget(shortcut);
	if (shortcut->width != shortcut->nwords)
		resize(shortcut, MIN_BITS);

	if (shortcut->width == 1)
		find_rows(shortcut, 1, rows, groups, find, arg);
	else if (shortcut->width == 2)
		find_rows(shortcut, 2, rows, groups, find, arg);
	else
		find_rows(shortcut, shortcut->width, rows, groups, find, arg);
	shortcut->last_layout = shortcut->layout;
	shortcut->layout = 0;
	shortcut->nwords = 0;
}
