/*
 * keys.c
 *		Group keys, and runs of rows that share one.
 *
 * Runs are found by looking, not by trusting the sort order, so any column can
 * be a key and a table's series_columns can change.
 */
#include "postgres.h"

#include "engine/keys.h"

void
ced_key_append_null(StringInfo key)
{
	appendStringInfoCharMacro(key, 1);
}

void
ced_key_append_number(StringInfo key, int64 number)
{
	if (key->len + 1 + (int) sizeof(number) >= key->maxlen)
		enlargeStringInfo(key, 1 + sizeof(number));
	key->data[key->len] = 0;
	memcpy(key->data + key->len + 1, &number, sizeof(number));
	key->len += 1 + sizeof(number);
}

void
ced_key_append_entry(StringInfo key, const bytea *entry)
{
	uint32 length = ced_entry_length(entry);

	appendStringInfoCharMacro(key, 0);
	CED_APPEND(key, length);
	appendBinaryStringInfo(key, VARDATA(entry), (int) length);
}

void
ced_key_append_row(StringInfo key, const CedVector *vector, CedWindow *window, int row)
{
	if (ced_vector_isnull(vector, row))
		ced_key_append_null(key);
	else if (vector->kind == CED_BYTES)
		ced_key_append_entry(key, ced_vector_entry(vector, row));
	else if (vector->kind == CED_FLOAT)
		ced_key_append_number(key, ced_float_key(ced_vector_float(vector, row) + 0.0));
	else if (window != NULL)
		ced_key_append_number(key, ced_window_label(window, ced_vector_integer(vector, row)));
	else
		ced_key_append_number(key, ced_vector_integer(vector, row));
}

void
ced_key_read(CedCursor *in, CedKind kind, CedKeyPart *part)
{
	part->isnull = *ced_cursor_take(in, 1) != 0;
	if (part->isnull)
		return;
	if (kind == CED_BYTES)
	{
		CED_READ(in, part->length);
		part->bytes = ced_cursor_take(in, part->length);
	}
	else
		CED_READ(in, part->number);
}

static inline bool
row_is_inside(const CedVector *vector, int row, int64 low, int64 high)
{
	int64 key = ced_vector_key(vector, row);

	return !ced_vector_isnull(vector, row) && key >= low && key <= high;
}

int
ced_key_run_end(const CedVector *vector, const CedWindow *window, const CedRows *rows, int row,
				int end)
{
	int next = ced_rows_next(rows, row + 1);
	int64 low;
	int64 high;
	uint32 first;
	uint32 span;

	if (ced_vector_isnull(vector, row))
	{
		while (next < end && ced_vector_isnull(vector, next))
			next = ced_rows_next(rows, next + 1);
		return Min(next, end);
	}

	low = window != NULL ? window->first : ced_vector_key(vector, row);
	high = window != NULL ? window->last : low;
	if (next >= end || !row_is_inside(vector, next, low, high))
		return Min(next, end);

	if (vector->narrow && !vector->has_nulls &&
		ced_vector_offset_range(vector, low, high, &first, &span))
		return ced_kernels->run_end(vector->offsets, next + 1, end, first, span);
	while (next < end && row_is_inside(vector, next, low, high))
		next = ced_rows_next(rows, next + 1);
	return Min(next, end);
}
