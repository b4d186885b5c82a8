/*
 * bytes.h
 *		Strings with their lengths, in the packed state of a rollup.
 */
#ifndef CED_BYTES_H
#define CED_BYTES_H

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "compat.h"
#include "format/cursor.h"

/* A bytea */
static inline void
ced_put_datum(StringInfo out, Datum bytes)
{
	uint32 length = VARSIZE_ANY_EXHDR(DatumGetPointer(bytes));

	CED_APPEND(out, length);
	appendBinaryStringInfo(out, VARDATA_ANY(DatumGetPointer(bytes)), (int) length);
}

static inline Datum
ced_take_datum(CedCursor *in)
{
	uint32 length;

	CED_READ(in, length);
	return PointerGetDatum(cstring_to_text_with_len(ced_cursor_take(in, length), (int) length));
}

/* As UTF-8, since the database that reads it may have another encoding. */
static inline void
ced_put_string(StringInfo out, const char *string)
{
	ced_put_datum(out,
				  CStringGetTextDatum(pg_server_to_any(string, (int) strlen(string), PG_UTF8)));
}

static inline char *
ced_take_string(CedCursor *in)
{
	const char *string = TextDatumGetCString(ced_take_datum(in));

	return pg_any_to_server(string, (int) strlen(string), PG_UTF8);
}

#endif
