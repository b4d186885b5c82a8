/*
 * spool.h
 *		Downloaded blocks in a temporary file, for a statement that would else fetch them again.
 */
#ifndef CED_SPOOL_H
#define CED_SPOOL_H

#include "link/message.h"

typedef struct CedSpool CedSpool;

/* The file goes when the context is reset. */
extern CedSpool *ced_spool_create(MemoryContext context);

/* A block is known by its segment and its offset, and always has the same length. */
extern bool ced_spool_read(CedSpool *spool, const Ced__SegmentRef *segment, uint32 offset,
						   uint32 length, char *to);

/* Does nothing if the spool has the block, or is full. */
extern void ced_spool_write(CedSpool *spool, const Ced__SegmentRef *segment, uint32 offset,
							uint32 length, char *from);

#endif
