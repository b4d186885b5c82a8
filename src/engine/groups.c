/*
 * groups.c
 *		Sends chunks, pages and runs of rows to their groups.
 *
 * Work is done at the coarsest level that allows it: a chunk or a page that
 * lies in one group is answered from its statistics, and other pages are cut
 * into runs, each of which costs one look-up, unless those are very short.
 */
#include "postgres.h"

#include "engine/expr.h"
#include "engine/groups.h"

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

/*
 * For rows whose keys change from one to the next.  Building and hashing a key's bytes costs
 * ten times what adding a row does.  So this open-addressed table remembers the group for each
 * tuple of numbers (for strings, codes) that it has met.  It may forget any of them at any time.
 */
typedef struct Shortcut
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
} Shortcut;

/* Once a few runs have been this short on average, the rest of a page goes row by row. */
#define SHORT_RUN 16
#define RUNS_TO_JUDGE 4

typedef struct GroupKey
{
	uint32 expr;
	CedKind kind;
	CedWindow *window;
	bool by_chunk;
	CedVector *vector;	 /* NULL while statistics show one value for the whole scope */
	StringInfoData only; /* that value, as part of a key */
} GroupKey;

struct CedGroups
{
	CedScan *scan;
	int nkeys;
	GroupKey *keys;
	int time_key; /* a window on the time column, or -1 */
	int naggregates;
	CedAggregate *aggregates;
	size_t states_size;
	CedRecord *record; /* its states also serve as scratch */
	StringInfoData key;

	CedDictionaryBuilder table; /* numbers the groups by key */
	bool is_frozen;
	char *states;
	uint32 allocated;
	uint32 likely; /* the group after the last one that was found */

	Shortcut *shortcut;
	StringInfoData shortcut_context; /* what its numbers meant, and the keys that it left out */
};

CedRecord *
ced_record_create(const Ced__ScanSpec *spec, const CedAggFunctions *functions)
{
	CedRecord *record = palloc0(sizeof(CedRecord));

	record->spec = spec;
	record->aggregates = palloc0(spec->n_aggregates * sizeof(CedAggregate));
	for (size_t i = 0; i < spec->n_aggregates; i++)
	{
		CedAggregate *aggregate = &record->aggregates[i];

		aggregate->spec = spec->aggregates[i];
		aggregate->functions =
			functions != NULL ? functions : ced_aggregate_functions(aggregate->spec, spec->exprs);
		aggregate->offset = record->states_size;
		record->states_size += aggregate->functions->state_size;
		Assert(record->states_size % MAXIMUM_ALIGNOF == 0);
	}
	record->parts = palloc(spec->n_keys * sizeof(CedKeyPart));
	record->states = palloc0(record->states_size);
	return record;
}

void
ced_record_read(CedRecord *record, CedCursor *in)
{
	const Ced__ScanSpec *spec = record->spec;

	record->key = in->next;
	for (size_t i = 0; i < spec->n_keys; i++)
		ced_key_read(in, ced_type_kind(spec->exprs[spec->keys[i]->expr]->type), &record->parts[i]);
	record->key_length = in->next - record->key;
	memcpy(record->states, ced_cursor_take(in, record->states_size), record->states_size);
	if (in->next == record->key)
		ced_damaged(in->name, "A group has neither keys nor aggregates.");
}

CedGroups *
ced_groups_create(CedScan *scan, CedRecord *record)
{
	const Ced__ScanSpec *spec = scan->spec;
	CedGroups *groups = palloc0(sizeof(CedGroups));

	Assert(spec->grouped && record->spec == spec);
	groups->scan = scan;
	groups->nkeys = (int) spec->n_keys;
	groups->keys = palloc0(spec->n_keys * sizeof(GroupKey));
	groups->time_key = -1;
	for (int i = 0; i < groups->nkeys; i++)
	{
		GroupKey *key = &groups->keys[i];
		const Ced__Expr *expr = spec->exprs[spec->keys[i]->expr];

		key->expr = spec->keys[i]->expr;
		key->kind = ced_type_kind(expr->type);
		key->by_chunk = spec->keys[i]->by_chunk;
		initStringInfo(&key->only);
		if (spec->keys[i]->window == NULL)
			continue;
		key->window = palloc(sizeof(CedWindow));
		ced_window_init(key->window, spec->keys[i]->window);
		if (expr->op == CED__EXPR__OP__COLUMN && expr->column == CED_TIME_COLUMN)
			groups->time_key = i;
	}

	groups->naggregates = (int) spec->n_aggregates;
	groups->aggregates = record->aggregates;
	groups->states_size = record->states_size;
	groups->record = record;
	initStringInfo(&groups->key);
	initStringInfo(&groups->shortcut_context);
	ced_dictionary_init(&groups->table);
	groups->states = palloc(0);
	return groups;
}

static inline char *
group_states(const CedGroups *groups, uint32 group)
{
	return groups->states + (size_t) group * groups->states_size;
}

uint32
ced_groups_count(const CedGroups *groups)
{
	return groups->table.dictionary.count;
}

size_t
ced_groups_memory(const CedGroups *groups)
{
	return ced_dictionary_memory(&groups->table) + ced_groups_count(groups) * groups->states_size;
}

bool
ced_groups_follow_time(const CedGroups *groups)
{
	return groups->time_key >= 0;
}

/* Each segment has its series in the same order, and a guess saves the hash table's cache misses.
 */
static uint32
find_group(CedGroups *groups, const char *key, size_t length)
{
	uint32 count = ced_groups_count(groups);
	uint32 group = groups->likely;

	if (!ced_key_is_at(&groups->table.dictionary, group, key, length))
		group = groups->is_frozen ? (uint32) ced_dictionary_find(&groups->table, key, length)
								  : ced_dictionary_add(&groups->table, key, length);
	group = Min(group, count);
	groups->likely = group + 1;
	if (group == count)
	{
		if (count == groups->allocated)
		{
			groups->allocated = Max(2 * count, 4);
			groups->states = repalloc_huge(groups->states, groups->allocated * groups->states_size);
		}
		memset(group_states(groups, group), 0, groups->states_size);
	}
	return group;
}

void *
ced_groups_find(CedGroups *groups, const char *key, size_t length)
{
	uint32 group = find_group(groups, key, length);

	return group_states(groups, group);
}

void
ced_groups_freeze(CedGroups *groups)
{
	groups->is_frozen = true;
}

/* Sets key->only, if statistics show that the scan's scope has one value for the key. */
static bool
has_one_value(CedScan *scan, GroupKey *key)
{
	CedStats bounds;
	const CedStats *stats = ced_expr_bounds(scan, key->expr, &bounds) ? &bounds : NULL;

	resetStringInfo(&key->only);
	if (key->by_chunk)
	{
		ced_key_append_number(&key->only, (int64) scan->segment->checksum << 16 | scan->chunk);
		return true;
	}
	if (stats == NULL || (stats->nvalues > 0 && stats->nvalues < (uint32) scan->nrows))
		return false;
	if (stats->nvalues == 0)
		ced_key_append_null(&key->only);
	else if (key->window != NULL)
	{
		/* The earliest row may be one that is deleted or filtered out. */
		if (ced_window_may_fail(key->window, stats->min))
			return false;
		ced_key_append_number(&key->only, ced_window_label(key->window, stats->min));
		return stats->max <= key->window->last;
	}
	else if (stats->min != stats->max || key->kind == CED_FLOAT)
		return false;
	else if (key->kind == CED_INTEGER)
		ced_key_append_number(&key->only, stats->min);
	else
	{
		const CedDictionary *dictionary =
			ced_scan_dictionary(scan, scan->spec->exprs[key->expr]->column);

		if (dictionary == NULL || (uint64) stats->min >= dictionary->count)
			return false;
		ced_key_append_entry(&key->only, ced_dictionary_entry(dictionary, stats->min));
	}
	return true;
}

static uint32
find_group_of_row(CedGroups *groups, int row)
{
	groups->key.len = 0;
	for (int i = 0; i < groups->nkeys; i++)
	{
		GroupKey *key = &groups->keys[i];

		if (key->vector != NULL)
			ced_key_append_row(&groups->key, key->vector, key->window, row);
		else
			appendBinaryStringInfo(&groups->key, key->only.data, key->only.len);
	}
	return find_group(groups, groups->key.data, groups->key.len);
}

static void
merge_parts(CedGroups *groups, uint32 group)
{
	for (int i = 0; i < groups->naggregates; i++)
		ced_aggregate_merge(&groups->aggregates[i], group_states(groups, group),
							groups->record->states);
}

static bool
add_chunk_from_stats(CedGroups *groups)
{
	if (!ced_scan_keeps_all(groups->scan))
		return false;
	for (int i = 0; i < groups->nkeys; i++)
	{
		groups->keys[i].vector = NULL;
		if (!has_one_value(groups->scan, &groups->keys[i]))
			return false;
	}
	for (int i = 0; i < groups->naggregates; i++)
		if (!ced_aggregate_from_stats(&groups->aggregates[i], groups->scan,
									  ced_record_state(groups->record, i)))
			return false;
	merge_parts(groups, find_group_of_row(groups, 0));
	return true;
}

static void
add_page_to_one_group(CedGroups *groups)
{
	CedScan *scan = groups->scan;
	bool whole = ced_scan_keeps_all(scan);
	uint32 group = find_group_of_row(groups, 0);
	char *states = group_states(groups, group);

	for (int i = 0; i < groups->naggregates; i++)
	{
		CedAggregate *aggregate = &groups->aggregates[i];

		if (whole && ced_aggregate_from_stats(aggregate, scan, ced_record_state(groups->record, i)))
			ced_aggregate_merge(aggregate, states, groups->record->states);
		else
		{
			ced_aggregate_load(aggregate, scan);
			aggregate->functions->add_run(aggregate, 0, scan->nrows, states + aggregate->offset);
		}
	}
}

static inline size_t
entry_size(int width)
{
	return offsetof(Entry, words) + width * sizeof(int64);
}

static void
resize(Shortcut *shortcut, int bits)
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

static void
shortcut_forget(Shortcut *shortcut)
{
	shortcut->count = 0;
	if (++shortcut->epoch == 0)
		shortcut->width = 0; /* makes the next page start a clean table */
}

static void
shortcut_add_key(Shortcut *shortcut, CedVector *vector, CedWindow *window, const CedRows *rows)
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
probe(const Shortcut *shortcut, int width, int row)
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
remember(Shortcut *shortcut, Entry *entry, int row, uint32 group)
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
find_rows(Shortcut *shortcut, int width, const CedRows *rows, uint32 *restrict groups,
		  CedGroups *owner)
{
	ced_foreach_row(row, rows)
	{
		Entry *entry = probe(shortcut, width, row);

		groups[row] = likely(entry->epoch == shortcut->epoch)
						  ? entry->group
						  : remember(shortcut, entry, row, find_group_of_row(owner, row));
	}
}

static void
shortcut_find(Shortcut *shortcut, const CedRows *rows, uint32 *groups, CedGroups *owner)
{
	if (shortcut->layout != shortcut->last_layout)
		shortcut_forget(shortcut);
	if (shortcut->width != shortcut->nwords)
		resize(shortcut, MIN_BITS);

	if (shortcut->width == 1)
		find_rows(shortcut, 1, rows, groups, owner);
	else if (shortcut->width == 2)
		find_rows(shortcut, 2, rows, groups, owner);
	else
		find_rows(shortcut, shortcut->width, rows, groups, owner);
	shortcut->last_layout = shortcut->layout;
	shortcut->layout = 0;
	shortcut->nwords = 0;
}

static void
prepare_shortcut(CedGroups *groups, const CedRows *rows)
{
	StringInfo context = &groups->key;

	if (groups->shortcut == NULL)
	{
		MemoryContext memory = groups->table.context;
		size_t nwords = 2 * (size_t) groups->nkeys;

		groups->shortcut = MemoryContextAllocZero(memory, sizeof(Shortcut));
		groups->shortcut->context = memory;
		groups->shortcut->words = MemoryContextAlloc(memory, nwords * sizeof(int64 *));
		groups->shortcut->scratch =
			MemoryContextAlloc(memory, nwords * sizeof(int64[CED_PAGE_ROWS]));
	}
	resetStringInfo(context);
	for (int i = 0; i < groups->nkeys; i++)
	{
		GroupKey *key = &groups->keys[i];

		appendStringInfoCharMacro(context, key->vector != NULL);
		if (key->vector == NULL)
			appendBinaryStringInfo(context, key->only.data, key->only.len);
		else
			shortcut_add_key(groups->shortcut, key->vector, key->window, rows);
		if (key->vector != NULL && key->kind == CED_BYTES)
			CED_APPEND(context, key->vector->dictionary->generation);
	}
	if (ced_bytes_compare(context->data, context->len, groups->shortcut_context.data,
						  groups->shortcut_context.len) != 0)
	{
		shortcut_forget(groups->shortcut);
		resetStringInfo(&groups->shortcut_context);
		appendBinaryStringInfo(&groups->shortcut_context, context->data, context->len);
	}
}

/* Adds the page's rows from "first" on. */
static void
add_scattered_rows(CedGroups *groups, int first)
{
	CedRows rows = groups->scan->keep;
	uint32 numbers[CED_PAGE_ROWS];
	CedRows done;

	ced_rows_fill(&done, first);
	ced_rows_subtract(&rows, &done);
	prepare_shortcut(groups, &rows);
	shortcut_find(groups->shortcut, &rows, numbers, groups);
	for (int i = 0; i < groups->naggregates; i++)
	{
		CedAggregate *aggregate = &groups->aggregates[i];

		ced_rows_subtract(&aggregate->rows, &done);
		if (!ced_rows_empty(&aggregate->rows))
			aggregate->functions->scatter(aggregate, numbers, groups->states + aggregate->offset,
										  groups->states_size);
	}
}

static void
add_page_by_runs(CedGroups *groups)
{
	CedScan *scan = groups->scan;
	int runs = 0;
	int end;

	for (int i = 0; i < groups->naggregates; i++)
		ced_aggregate_load(&groups->aggregates[i], scan);
	for (int row = ced_rows_next(&scan->keep, 0); row < scan->nrows;
		 row = ced_rows_next(&scan->keep, end))
	{
		char *states;
		uint32 group;

		if (++runs > RUNS_TO_JUDGE && row < runs * SHORT_RUN)
		{
			add_scattered_rows(groups, row);
			return;
		}
		group = find_group_of_row(groups, row);
		states = group_states(groups, group);
		end = scan->nrows;
		for (int i = 0; i < groups->nkeys; i++)
			if (groups->keys[i].vector != NULL)
				end = ced_key_run_end(groups->keys[i].vector, groups->keys[i].window, &scan->keep,
									  row, end);
		Assert(row < end && end <= CED_PAGE_ROWS);
		for (CedAggregate *each = groups->aggregates;
			 each < groups->aggregates + groups->naggregates; each++)
			each->functions->add_run(each, row, end, states + each->offset);
	}
}

bool
ced_groups_add_chunk(CedGroups *groups, size_t memory_limit)
{
	CedScan *scan = groups->scan;

	if (scan->scope == CED_SCOPE_CHUNK && add_chunk_from_stats(groups))
		return true;
	while (ced_scan_next_page(scan))
	{
		bool one_group = true;

		for (int i = 0; i < groups->nkeys; i++)
		{
			GroupKey *key = &groups->keys[i];

			key->vector =
				has_one_value(scan, key) ? NULL : ced_expr_evaluate(scan, key->expr, &scan->keep);
			one_group &= key->vector == NULL;
		}
		if (one_group)
			add_page_to_one_group(groups);
		else
			add_page_by_runs(groups);
		if (ced_groups_memory(groups) > memory_limit)
			return false;
	}
	return true;
}

void
ced_groups_merge_record(CedGroups *groups, CedCursor *in)
{
	ced_record_read(groups->record, in);
	merge_parts(groups, find_group(groups, groups->record->key, groups->record->key_length));
}

static void
append_record(const CedGroups *groups, const bytea *key, uint32 group, StringInfo out)
{
	appendBinaryStringInfo(out, VARDATA(key), (int) ced_entry_length(key));
	appendBinaryStringInfo(out, group_states(groups, group), (int) groups->states_size);
}

uint32
ced_groups_take_some(CedGroups *groups, uint32 first, uint32 most, StringInfo out)
{
	uint32 end = first + Min(most, ced_groups_count(groups) - first);

	for (uint32 group = first; group < end; group++)
		append_record(groups, ced_dictionary_entry(&groups->table.dictionary, group), group, out);
	if (end < ced_groups_count(groups))
		return end;
	ced_dictionary_clear(&groups->table);
	resetStringInfo(&groups->shortcut_context);
	return 0;
}

void
ced_groups_take_all(CedGroups *groups, StringInfo out)
{
	ced_groups_take_some(groups, 0, PG_UINT32_MAX, out);
}

static bool
is_final(const CedGroups *groups, const CedDictionary *keys, uint32 group, int64 first_open)
{
	const bytea *key = ced_dictionary_entry(keys, group);
	CedCursor in = ced_records_in(VARDATA(key), ced_entry_length(key));
	CedKeyPart part = {0};

	for (int i = 0; i <= groups->time_key; i++)
		ced_key_read(&in, groups->keys[i].kind, &part);
	return part.number < first_open;
}

void
ced_groups_take_final(CedGroups *groups, int64 time, StringInfo out)
{
	int64 first_open = ced_window_lowest_label(groups->keys[groups->time_key].window, time);
	CedDictionaryBuilder old = groups->table;
	uint32 first = 0; /* that is final */

	while (first < old.dictionary.count && !is_final(groups, &old.dictionary, first, first_open))
		first++;
	if (first == old.dictionary.count)
		return;
	groups->table = (CedDictionaryBuilder){.context = old.context};
	for (uint32 group = 0; group < old.dictionary.count; group++)
	{
		const bytea *key = ced_dictionary_entry(&old.dictionary, group);

		if (group >= first && is_final(groups, &old.dictionary, group, first_open))
			append_record(groups, key, group, out);
		else
			memmove(group_states(groups, ced_dictionary_add_entry(&groups->table, key)),
					group_states(groups, group), groups->states_size);
	}
	ced_dictionary_clear(&old);
	resetStringInfo(&groups->shortcut_context);
}
