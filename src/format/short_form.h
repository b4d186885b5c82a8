/*
 * short_form.h
 *		A few rows without statistics or a footer.  See docs/format.md.
 *
 * A segment spends about 70 bytes on each column, which for a single row is many
 * times its values, and all of it goes into the WAL.
 */
#ifndef CED_SHORT_FORM_H
#define CED_SHORT_FORM_H

#include "format/segment.h"

#define CED_MAX_SHORT_ROWS 16

extern bool ced_short_form_suits(const CedBatch *batch);

/* Appends to the empty "out", and returns the checksum. */
extern uint32 ced_short_form_write(StringInfo out, const CedBatch *batch);

/* If the bytes are a short form, which must have this checksum, makes them a segment. */
extern void ced_short_form_expand(CedSource *source, uint32 checksum, int chunk_pages);

#endif
