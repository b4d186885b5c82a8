/*
 * edition.h
 *		Tells a writer cheaply whether a table's manifest may have changed.
 */
#ifndef CED_EDITION_H
#define CED_EDITION_H

typedef struct CedEdition
{
	uint64 others;	  /* changes by other processes; tables may share a counter */
	uint64 own;		  /* changes by this one */
	uint64 rollbacks; /* of its subtransactions */
} CedEdition;

extern void ced_edition_init(void);
extern void ced_edition_advance(Oid relid);
extern CedEdition ced_edition(Oid relid);

/* For a change that outdates nothing which this process has read, such as a lock of its own. */
extern void ced_edition_advance_for_others(Oid relid);

#endif
