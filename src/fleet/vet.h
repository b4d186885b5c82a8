/*
 * vet.h
 *		Checks what an edge sends, before any fleet query can meet it.
 *
 * These raise an error to refuse.
 */
#ifndef CED_VET_H
#define CED_VET_H

#include "format/segment.h"
#include "proto/archive.pb-c.h"
#include "store/manifest.h"

extern void ced_vet_path(const char *path);
extern void ced_vet_description(const Ced__Description *description);

/* Reads all of a segment, whose id, size and checksum are set.  Sets its rows. */
extern void ced_vet_bytes(CedSegmentInfo *segment, const char *bytes);

/* For a vetted segment: checks the rest of its entry, and sets its times. */
extern void ced_vet_entry(CedSegmentInfo *segment, const CedSegmentInfo *stored,
						  const Ced__Description *description);

#endif
