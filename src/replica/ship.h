/*
 * ship.h
 *		Brings a table's archive to the table's committed state.
 */
#ifndef CED_SHIP_H
#define CED_SHIP_H

#include "replica/survey.h"

/* Keeps others from shipping or recovering the table until the transaction ends. */
extern void ced_ship_lock(Oid relid);

/* Sees all that is committed, and nothing of this transaction.  Unregister it when done. */
extern Snapshot ced_ship_snapshot(void);

/* Whether the table has all that an archive of that version has, or has removed it since. */
extern bool ced_ship_is_ahead(Oid relid, const CedSegmentSet *own, const Ced__Version *cloud);

/* Whether it also is the one that writes the archive, and no backup or standby of that. */
extern bool ced_ship_may_advance(Oid relid, const CedSegmentSet *own, const Ced__Version *cloud);

/* Why the table cannot go on with this archive, if so. */
extern CedRefusal ced_ship_check_cold(const CedSegmentList *own, const CedSegmentSet *archive);

/* For ced.sync().  Returns the number of segments that it has sent. */
extern int64 ced_ship_now(CedTable *table);

/* The same under any lock, if this transaction has not altered the table. */
extern int64 ced_ship_unaltered(CedTable *table);

typedef struct CedShipProgress
{
	bool is_complete;
	bool has_advanced;
	int64 unsent;	 /* bytes, of segments that the cloud lacks */
	uint32 received; /* of the upload that is not finished */
} CedShipProgress;

/*
 * For a worker, whose turn may end first.  Closes the table, and holds no lock on it while
 * it waits.  With "verify" it asks the cloud even if it has nothing new.
 */
extern CedRefusal ced_ship_in_background(CedTable *table, bool verify, CedShipProgress *progress);

#endif
