/*
 * edition.h
 *		Tells a writer cheaply whether a table's manifest may have changed.
 */
#ifndef CED_EDITION_H
#define CED_EDITION_H

typedef struct CedEdition
{
	uint64 anyones; /* advances with each change by any process; tables may share it */
	uint64 own;		/* and this with the changes and rollbacks of this process */
} CedEdition;

extern void ced_edition_init(void);
extern void ced_edition_advance(Oid relid);
extern CedEdition ced_edition(Oid relid);

#endif
