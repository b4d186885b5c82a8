/*
 * upload_rule.h
 *		Which segment files a table's option "sync" wants on the cloud.
 */
#ifndef CED_UPLOAD_RULE_H
#define CED_UPLOAD_RULE_H

#include "server/settings.h"
#include "store/table.h"

/* For a file that "scans" scans have read. */
static inline bool
ced_upload_is_wanted(CedSyncMode mode, uint32 scans)
{
	return mode == CED_SYNC_ALL || (mode == CED_SYNC_HOT && scans >= (uint32) ced_hot_threshold);
}

#endif
