/*
 * upload.h
 *		Sends a segment, a merge or a commit to a replica, in pieces that resume.
 */
#ifndef CED_UPLOAD_H
#define CED_UPLOAD_H

#include "store/shipment.h"

typedef enum CedCargo
{
	CED_CARGO_SEGMENT,
	CED_CARGO_MERGE, /* how to make the segment */
	CED_CARGO_COMMIT
} CedCargo;

typedef struct CedUpload
{
	const CedReplica *replica;
	const CedSegmentInfo *segment; /* for a commit, only an id */
	CedCargo cargo;
	ProtobufCBinaryData message; /* unless the cargo is a segment */
	Snapshot snapshot;			 /* for an archive, which also takes inline segments */
	uint64 token;				 /* that an archive must have */
	int64 values;				 /* that the cloud may have to read when it has the last piece */
	bool is_new;				 /* so there is no need to ask where to resume */
	bool must_finish;			 /* even after the end of the turn */

	bool is_done; /* false without a refusal if the turn has ended, or a cache's file has gone */
	bool has_advanced;
	uint32 received; /* by the cloud, in all */
} CedUpload;

/* Raises an error if the edge's own copy is damaged. */
extern CedRefusal ced_upload(CedUpload *upload);

/*
 * A worker's uploads keep to ced.sync_bandwidth, yield to scans, and stop when their turn has
 * lasted so many seconds.  A process that begins no turn has a user waiting, and hurries.
 */
extern void ced_turn_begin(double seconds, bool is_for_cache);
extern bool ced_turn_is_over(void);

/* Whether work for a cache that began then should give way to an archive */
extern bool ced_turn_is_displaced(double since);

/* Rests after "bytes" have taken "seconds" on the link. */
extern void ced_turn_pace(size_t bytes, double seconds);

/* Rounded up, or each report would make a segment look more recent than its last use. */
extern uint32 ced_idle_seconds(const CedSegmentInfo *file);

#endif
