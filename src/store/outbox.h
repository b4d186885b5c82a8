/*
 * outbox.h
 *		What is on its way to a table's archive.
 *
 * This lies in files outside any transaction, so that it outlasts a failed one.  All of it only
 * saves traffic: a file that cannot be written, or is damaged or from a backup, counts as absent.
 */
#ifndef CED_OUTBOX_H
#define CED_OUTBOX_H

#include "store/segment_set.h"

/* Is written under ced_ship_lock(). */
typedef struct CedOutbox
{
	pg_uuid_t started;	/* of which the cloud may have a part; zeros for none */
	double seconds;		/* spent on sending since the last commit */
	bool is_surveyed;	/* ced.shipped has all that the archive holds loose */
	CedSegmentSet next; /* the segments that are being sent; only their ids */
} CedOutbox;

extern CedOutbox ced_outbox_read(Oid relid);
extern void ced_outbox_write(Oid relid, const CedOutbox *outbox);

/* A commit that has not been confirmed.  It goes on with the same bytes, whatever is new. */
typedef struct CedParcel
{
	uint64 base_token;
	CedSegmentSet result; /* without its description */
	int64 values;		  /* in the segments that it changes */
	ProtobufCBinaryData bytes;
} CedParcel;

/* These return whether they could. */
extern bool ced_outbox_put_commit(Oid relid, const CedParcel *parcel);
extern bool ced_outbox_get_commit(Oid relid, const CedSegmentSet *archive, CedParcel *parcel);
extern void ced_outbox_drop_commit(Oid relid);

/* How a segment was made of others that the archive has.  NULL if it was not. */
extern void ced_outbox_put_merge(Oid relid, const pg_uuid_t *id, const Ced__Merge *merge);
extern Ced__Merge *ced_outbox_get_merge(Oid relid, const pg_uuid_t *id);
extern void ced_outbox_drop_merge(Oid relid, const pg_uuid_t *id);

/* The results of all those merges, with only their ids. */
extern CedSegmentSet ced_outbox_merges(Oid relid);

/* Drops the merges whose result has arrived, or has long been gone from the table. */
extern void ced_outbox_tidy(Oid relid, const CedSegmentSet *own, const CedSegmentSet *archive);

/* Removes the outboxes of the tables that are not in this list. */
extern void ced_outbox_keep(List *relids);

/* How far a segment has come.  All of a table without an archive are unsent. */
typedef enum CedStage
{
	CED_UNSENT,
	CED_UNDER_WAY,
	CED_ARRIVED
} CedStage;

typedef struct CedStages
{
	CedSegmentSet archive;
	CedSegmentSet under_way;
} CedStages;

extern CedStages ced_stages_read(const CedTable *table);
extern CedStage ced_stage_of(const CedStages *stages, const CedSegmentInfo *segment);

#endif
