/*
 * past.h
 *		When each row of an archived segment came and went.  See fleet/README.md.
 */
#ifndef CED_PAST_H
#define CED_PAST_H

#include "datatype/timestamp.h"

#include "proto/archive.pb-c.h"
#include "store/manifest.h"

/*
 * A "mark" is the time of a commit that removed or changed rows.  It is even, so that a row's
 * death can add this bit if a row of the same series and time has taken its place.
 */
#define CED_REPLACED 1

static inline TimestampTz
ced_mark_of(int64 death)
{
	return death & ~(int64) CED_REPLACED;
}

/* A number for each row, which is 0 for nothing.  Unpacking trusts no byte. */
extern ProtobufCBinaryData ced_marks_pack(const int64 *marks, uint32 nrows);
extern int64 *ced_marks_unpack(ProtobufCBinaryData packed, uint32 nrows);

typedef struct CedLives
{
	uint32 nrows;
	int64 *born; /* the archive's latest mark when the row came */
	int64 *died; /* only of a row that is kept */
} CedLives;

/* "past" may be NULL. */
extern CedLives ced_lives_read(const Ced__Past *past, uint32 nrows);

/* Zeros the marks up to "until", and returns the latest of them, or 0. */
extern TimestampTz ced_lives_forget(CedLives *lives, TimestampTz until);

/* NULL if all are 0. */
extern Ced__Past *ced_lives_write(const CedLives *lives);

/* No more than it takes to read a segment that leaves its archive now. */
extern Ced__Description *ced_past_description(const Ced__Description *description);

/*
 * Gives a segment that was described by "then" the attribute numbers of "now".  Returns "now",
 * but with the types and fills that the columns had then.  Columns that are gone get number 0.
 */
extern const Ced__Description *ced_past_translate(CedSegmentInfo *segment,
												  const Ced__Description *then,
												  const Ced__Description *now);

/* The numbers of all columns, or of the series and the time. */
extern List *ced_compared_columns(const Ced__Description *description, bool all);

#endif
