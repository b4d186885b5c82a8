/*
 * recreate.h
 *		Creates an empty table from its archive's description.
 */
#ifndef CED_RECREATE_H
#define CED_RECREATE_H

#include "store/description.h"

typedef struct CedRecreation
{
	Oid server;
	List *described; /* OIDs of the tables that were asked for */
	List *created;	 /* those, and the parents and sources that came along */
} CedRecreation;

/* Gives a description from release 0.2 the declaration that its columns allow. */
extern void ced_recreate_complete(Ced__Description *description, const char *path);

/* Only warns if the table's name is taken. */
extern void ced_recreate(CedRecreation *recreation, const Ced__Description *description,
						 const char *path);

/* Once the rows are back: has the sequences of what was created go on after their columns' values.
 */
extern void ced_recreate_end(const CedRecreation *recreation);

/* Whether it is a ced_fdw table that is archived through this server. */
extern bool ced_is_archived_on(Oid server, Oid relid);

#endif
