/*
 * target.h
 *		Where a table's cloud is, and as whom to log in.
 */
#ifndef CED_TARGET_H
#define CED_TARGET_H

#include "nodes/parsenodes.h"

/* Tells links apart.  Changing an option makes a new one. */
typedef struct CedLinkId
{
	Oid database;
	Oid server;
	Oid mapping;
	uint32 fingerprint;
} CedLinkId;

typedef struct CedTarget
{
	CedLinkId id;
	NameData server_name;
	List *options; /* DefElems for libpq */
	bool password_required;
} CedTarget;

/* NULL if the server has no options, or "owner" no user mapping. */
extern CedTarget *ced_target_find(Oid server, Oid owner);

/* Whether "old" was made from the same user mapping, when that or its server had other options. */
extern bool ced_target_supersedes(const CedTarget *target, const CedTarget *old);

/* NULL if it is not set. */
extern const char *ced_target_option(const CedTarget *target, const char *name);

/* The options that a user mapping or a server may have, as strings. */
extern List *ced_target_option_names(bool mapping);

/* Raises an error if the value is wrong, or not for this user to set. */
extern void ced_target_check_option(DefElem *option, bool mapping);

#endif
