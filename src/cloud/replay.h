/*
 * replay.h
 *		Repeats an edge's merge, so that rows which have arrived need not be sent again.
 */
#ifndef CED_REPLAY_H
#define CED_REPLAY_H

#include "fleet/archives.h"

/* Returns the bytes of the segment, which must have the given size and checksum. */
extern char *ced_replay(const CedArchive *archive, const Ced__Merge *merge,
						const CedSegmentInfo *segment);

/*
 * Takes a Merge message with the size and CRC in "segment".  Returns the bytes of the merged
 * segment, and sets its size and checksum.  Raises an error unless they are the edge's.
 */
extern char *ced_replay_merge(const CedArchive *archive, const char *message,
							  CedSegmentInfo *segment);

#endif
