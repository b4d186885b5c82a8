/*
 * damage.h
 *		Reading bytes whose damage is news to act on, not a reason to fail.
 */
#ifndef CED_DAMAGE_H
#define CED_DAMAGE_H

#include "format/segment.h"
#include "format/unreadable.h"

/* Like ced_find_damage(), but in a subtransaction, so that "read" may use tables. */
extern char *ced_find_stored_damage(void (*read)(void *), void *argument);

/* Reads the whole segment; text must be valid in "encoding", unless that is -1. */
extern char *ced_find_segment_damage(CedSource *source, uint32 checksum, int encoding);

/* A source for bytes that are in memory. */
extern CedSource *ced_memory_source(const char *name, const void *bytes, size_t size);

#endif
