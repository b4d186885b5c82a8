/*
 * leases.h
 *		An edge and a cloud in one process, with a cache in a temporary directory.
 */
#ifndef CED_LEASES_H
#define CED_LEASES_H

#include "collab/lease.h"
#include "samples.h"

#define LEASE_SEGMENTS 6
#define LEASE_SCENES 256

/* The bytes of each segment, and how requests name it and its table */
extern StringInfoData lease_bytes[LEASE_SEGMENTS];
extern Ced__SegmentRef lease_segments[LEASE_SEGMENTS];
extern CedHost lease_host;

/* The sealed request of the latest lease_send() */
extern StringInfoData lease_request;

/* Makes the segments and the scenes, and moves into the temporary directory. */
extern void lease_setup(Random *random);

/* Empties the cache, then gives it all segments but the last, and a file of another role. */
extern void lease_fill_cache(void);
extern bool lease_other_role_is_intact(void);

/* A scene is a spec, some segments, deletions and a mode.  NULL if it reads nothing. */
extern CedLease *lease_send(uint8 scene, const Ced__ScanSpec **spec);

#endif
