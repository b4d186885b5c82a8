/*
 * gather.h
 *		Moves kept rows into segments of their own, so that their former ones can go.
 */
#ifndef CED_GATHER_H
#define CED_GATHER_H

#include "fleet/archives.h"
#include "fleet/past.h"

typedef struct CedGatherer CedGatherer;

/* Marks up to "until" are forgotten on the way.  "series" has the attribute numbers to sort by. */
extern CedGatherer *ced_gatherer_create(CedArchive *archive, TimestampTz until, List *series);

/* Copies each row that has a death. */
extern void ced_gatherer_add(CedGatherer *gatherer, const CedSegmentInfo *info,
							 const Ced__Description *description, const CedLives *lives);
extern void ced_gatherer_finish(CedGatherer *gatherer);

#endif
