/*
 * remote.h
 *		Inventories, uploads and downloads.  Unlike scans, these wait for the cloud.
 */
#ifndef CED_REMOTE_H
#define CED_REMOTE_H

#include "link/link.h"
#include "store/manifest.h"

/* A table's files, copied so that no lock or snapshot is needed to send them. */
typedef struct CedStock
{
	CedLink *link; /* NULL if the table has no cloud */
	Ced__TableRef *ref;
	const char *name;
	CedSyncMode mode;
	int count;
	CedSegmentInfo *files; /* newest first */
	bool *cached;		   /* by file, after an inventory */
} CedStock;

typedef struct CedUpload
{
	const CedStock *stock;
	const CedSegmentInfo *file;
	bool urgent;

	/* Called after each piece, if set.  Returns false to stop for now. */
	bool (*pace)(size_t bytes, double seconds);

	/* Why the upload did not succeed */
	const char *problem;
} CedUpload;

typedef enum CedOutcome
{
	CED_UPLOADED,
	CED_INTERRUPTED, /* by the pace, or because the file is gone */
	CED_NO_ROOM,
	CED_LINK_FAILED
} CedOutcome;

/* Lives in the current context. */
extern CedStock *ced_stock_take(const CedTable *table, Snapshot snapshot);

/*
 * Learns which files the cloud has, and has it drop the tables' other segments.
 * With "sweep" it drops all tables but "existing", too.  Returns an error or NULL.
 */
extern const char *ced_remote_inventory(CedLink *link, List *stocks, bool sweep, List *existing);

/* Raises an error if the edge's own file is damaged. */
extern CedOutcome ced_remote_upload(CedUpload *upload);

/* Appends the cloud's bytes, unchecked.  Returns an error or NULL. */
extern const char *ced_remote_download(const CedStock *stock, const CedSegmentInfo *file,
									   StringInfo out);

#endif
