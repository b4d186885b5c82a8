/*
 * ownership.h
 *		Keeps the archives of an edge's roles apart.
 *
 * Roles that share a user mapping are one role to the cloud, so the edge must do this.  An
 * archive belongs to the owner of the table that writes it.  A table gets at an archive in
 * only two ways, by beginning it and by ced.recover(), and each has its check here.
 */
#ifndef CED_OWNERSHIP_H
#define CED_OWNERSHIP_H

#include "replica/survey.h"

/* Refuses to begin an archive at a path that another role's table has had for longer. */
extern CedRefusal ced_ownership_check_path(const CedTable *table, const char *path);

/* Refuses unless "role" has the privileges of the owner of an archive, which must exist. */
extern CedRefusal ced_ownership_check(Oid role, const CedReplica *target, const CedSurvey *archive);

#endif
