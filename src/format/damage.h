/*
 * damage.h
 *		Reading bytes whose damage is news to act on, not a reason to fail.
 */
#ifndef CED_DAMAGE_H
#define CED_DAMAGE_H

#include "format/segment.h"

/* Whether an error with this SQLSTATE says that some bytes are unreadable. */
extern bool ced_means_damage(int code);

/* Its message and its detail; NULL for no error. */
extern char *ced_error_text(const ErrorData *error);

/* Reads the whole segment; text must be valid in "encoding", unless that is -1. */
extern char *ced_find_segment_damage(CedSource *source, uint32 checksum, int encoding);

/* A source for bytes that are in memory. */
extern CedSource *ced_memory_source(const char *name, const void *bytes, size_t size);

#endif
