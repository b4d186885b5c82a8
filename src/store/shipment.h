/*
 * shipment.h
 *		What an edge knows of a table's replica: where it is, and what an archive has been sent.
 */
#ifndef CED_SHIPMENT_H
#define CED_SHIPMENT_H

#include "link/replica.h"
#include "store/datadir.h"
#include "store/segment_set.h"

/* The table's archive or its cache.  Lives in the current context, and outlasts the table. */
extern CedReplica *ced_replica_of(const CedTable *table, bool archived);

/* The same for the one that option "sync" names.  Raises an error if the table has no cloud. */
extern CedReplica *ced_replica_require(const CedTable *table);

/* Names the table's archive to the cloud. */
extern Ced__TableRef *ced_archive_ref(const CedTable *table);

/* The table's own segments, without a description. */
extern CedSegmentSet ced_set_of_table(const CedTable *table, Snapshot snapshot);

/* The archive's latest known state, without its segments; or that of a new archive. */
extern CedSegmentSet ced_shipment_read(const CedTable *table);

/* Likewise, with the segments that "snapshot" shows. */
extern CedSegmentSet ced_shipment_list(const CedTable *table, Snapshot snapshot);
extern void ced_shipment_write(Oid relid, const CedSegmentSet *shipment);
extern void ced_shipment_forget(Oid relid);

/* The table of this database that has that epoch of an archive, or InvalidOid. */
extern Oid ced_shipment_writer(uint64 epoch);

/* Likewise one that has had any version of that archive. */
extern Oid ced_shipment_holder(uint64 lineage);

/* A cold segment is back on the disk.  It still is cold in the backups that were taken before. */
extern void ced_shipment_note_fetch(Oid relid, const CedSegmentInfo *segment);

/* Makes those of the archive's segments cold that end in [low, high], and that some snapshot or
 * backup may see so. */
extern void ced_shipment_find_cold(Oid relid, CedSegmentSet *archive, int64 low, int64 high);

/*
 * Notes a commit before it is sent, durably and outside the transaction.  That flushes the WAL,
 * since an archive must have nothing that a crash of the edge would take back.
 *
 * The cloud commits before the edge does.  Without the note, an edge that crashed in
 * between would look like one that was restored from a backup.  It is also the right to
 * write to the archive, which no copy of the data directory has.
 */
extern void ced_shipment_note_commit(Oid relid, uint64 epoch, uint64 token);

/* Whether this data directory has begun that epoch of the table's archive. */
extern bool ced_shipment_owns_epoch(Oid relid, uint64 epoch);

/* How many commits were sent after the one with this token, or -1 if it is not remembered. */
extern int ced_shipment_commit_age(Oid relid, uint64 token);

/* Removes the notes of the tables that are not in this list. */
extern void ced_shipment_keep_notes(List *relids);

#endif
