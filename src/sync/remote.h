/*
 * remote.h
 *		Inventories, uploads and downloads.  Unlike scans, these wait for the cloud.
 */
#ifndef CED_REMOTE_H
#define CED_REMOTE_H

#include "link/link.h"
#include "store/manifest.h"

/* A table's files, copied so that no lock or snapshot is needed to send them. */
typedef struct CedTableFiles
{
	CedLink *link; /* NULL if the table has no cloud */
	Oid owner;
	Ced__TableRef *ref;
	const char *name;
	CedSyncMode mode;
	int count;
	CedSegmentInfo *files; /* newest first */
	bool *cached;		   /* by file, after an inventory */
} CedTableFiles;

typedef struct CedUpload
{
	const CedTableFiles *listing;
	const CedSegmentInfo *file;
	CedSource *source; /* or NULL to read the file */
	bool urgent;

	/* For an archive */
	uint64 token;
	bool is_commit;
	int sqlstate; /* of its refusal */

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

/* NULL if the table has no cloud. */
extern CedLink *ced_remote_link(const CedTable *table);
extern CedLink *ced_remote_require_link(const CedTable *table);

/* Lives in the current context. */
extern CedTableFiles *ced_remote_list_files(const CedTable *table, Snapshot snapshot);

/* Keeps inventories from dropping what this transaction uploads before it commits. */
extern void ced_remote_keep_uncommitted(void);

/*
 * The first step of an inventory, before the files are listed.  Sets what the
 * second step needs to spare later arrivals.  Returns an error or NULL.
 */
extern const char *ced_remote_begin_inventory(CedLink *link, double *listed_after);

/*
 * Learns which files the cloud has, and has it drop the tables' other segments.
 * With "sweep" it drops all tables but "existing", too.  Returns an error or NULL.
 */
extern const char *ced_remote_inventory(CedLink *link, double listed_after, List *listings,
										bool sweep, List *existing);

/* Raises an error if the edge's own file is damaged. */
extern CedOutcome ced_remote_upload(CedUpload *upload);

/* Appends the cloud's bytes, unchecked.  Returns an error or NULL. */
extern const char *ced_remote_download(const CedTableFiles *listing, const CedSegmentInfo *file,
									   StringInfo out);

#endif
