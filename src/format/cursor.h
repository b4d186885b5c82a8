/*
 * cursor.h
 *		Bounds-checked reading of bytes that came from a disk or a network.
 */
#ifndef CED_CURSOR_H
#define CED_CURSOR_H

#include "lib/stringinfo.h"

#include "format/unreadable.h"

typedef struct CedCursor
{
	const char *next;
	size_t left;
	const char *name; /* what to call these bytes if they prove damaged */
} CedCursor;

/* The result need not be aligned. */
static inline const char *
ced_cursor_take(CedCursor *cursor, size_t length)
{
	const char *start = cursor->next;

	if (unlikely(length > cursor->left))
		ced_damaged(cursor->name, "A block ends before its contents do.");
	cursor->next += length;
	cursor->left -= length;
	return start;
}

static inline void
ced_cursor_copy(CedCursor *cursor, void *to, size_t length)
{
	memcpy(to, ced_cursor_take(cursor, length), length);
}

#define CED_READ(cursor, variable) ced_cursor_copy(cursor, &(variable), sizeof(variable))
#define CED_APPEND(out, variable)                                                                  \
	appendBinaryStringInfo(out, (const char *) &(variable), sizeof(variable))

#endif
