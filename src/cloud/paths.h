/*
 * paths.h
 *		Finds, lists and renames archives for an edge.
 */
#ifndef CED_CLOUD_PATHS_H
#define CED_CLOUD_PATHS_H

#include "fleet/archives.h"
#include "link/message.h"

/* The present path of the archive that an edge means. */
extern const char *ced_paths_locate(const Ced__TableRef *table);

/* Raises an error unless the user may use the archive at a path. */
extern void ced_paths_check(const char *path);

/* Answers with the paths below a prefix that the user may use. */
extern void ced_paths_list(const char *prefix, Ced__SurveyResult *result);

/* The caller has the archive's lock. */
extern void ced_paths_move(CedArchive *archive, const char *path);

#endif
