/*
 * admin.h
 *		What the cloud's administrator may do to archives.
 */
#ifndef CED_ADMIN_H
#define CED_ADMIN_H

#include "store/archives.h"

/* Raises an error unless the user may change table ced.archive. */
extern void ced_archive_check_administrator(const char *command);

/* Locked.  Raises an error if there is none. */
extern CedArchive *ced_archive_require(const char *path);

#endif
