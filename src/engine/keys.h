/*
 * keys.h
 *		Cuts a page into runs of rows that belong to one group.
 *
 * A group's key is a byte string: for each part a NULL flag, then either a
 * number, or a length and that many bytes.  No key is a prefix of another.
 */
#ifndef CED_KEYS_H
#define CED_KEYS_H

#include "engine/window.h"
#include "format/vector.h"

extern void ced_key_append_null(StringInfo key);
extern void ced_key_append_number(StringInfo key, int64 number);
extern void ced_key_append_entry(StringInfo key, const bytea *entry);

/* Appends a row's value, or with "window" its label.  -0 counts as 0. */
extern void ced_key_append_row(StringInfo key, const CedVector *vector, CedWindow *window, int row);

/* One part of a key, as read back. */
typedef struct CedKeyPart
{
	bool isnull;
	int64 number;
	const char *bytes;
	uint32 length;
} CedKeyPart;

extern void ced_key_read(CedCursor *in, CedKind kind, CedKeyPart *part);

/* Whether a table of keys has this one under this number.  A good guess saves a search. */
static inline bool
ced_key_is_at(const CedDictionary *keys, uint32 number, const char *key, size_t length)
{
	const bytea *entry = number < keys->count ? ced_dictionary_entry(keys, number) : NULL;

	return entry != NULL &&
		   ced_bytes_compare(VARDATA(entry), ced_entry_length(entry), key, length) == 0;
}

/*
 * A row in (row, end] before which all members of "rows" share the key of
 * "row".  That row's label must be the window's current one.
 */
extern int ced_key_run_end(const CedVector *vector, const CedWindow *window, const CedRows *rows,
						   int row, int end);

#endif
