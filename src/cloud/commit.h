/*
 * commit.h
 *		Advances an archive on the cloud.
 *
 * The caller has its lock, writes its row afterwards, and rolls back after an error.
 */
#ifndef CED_COMMIT_H
#define CED_COMMIT_H

#include "fleet/archives.h"
#include "store/segment_set.h"

/* Vets a segment whose id, size and checksum are set, and keeps it until a commit wants it. */
extern void ced_archive_hold(CedArchive *archive, CedSegmentInfo segment, const char *bytes);

/* Adds the next entry of a dump. */
extern void ced_archive_restore(CedArchive *archive, CedEntryReader *entries);

extern void ced_archive_describe(CedArchive *archive, const Ced__Description *description);

/* A Commit and its entries. */
extern void ced_archive_commit(CedArchive *archive, const char *bytes, size_t length);

/* Frees the loose segments that expire by then. */
extern void ced_archive_free_loose(CedArchive *archive, TimestampTz time);

/* Raises an error unless the user may change table ced.archive. */
extern void ced_archive_check_administrator(const char *command);

/* Locked.  Raises an error if there is none. */
extern CedArchive *ced_archive_require(const char *path);

/* The directory for its partial upload, which like the cache may be removed at any time. */
extern char *ced_archive_uploads(const CedArchive *archive);

#endif
