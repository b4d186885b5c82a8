/*
 * rename.h
 *		Has an archive follow its table to a new path.
 */
#ifndef CED_RENAME_H
#define CED_RENAME_H

#include "store/shipment.h"

/* Asks the cloud only if the table's path is not the archive's.  Writes go on after a refusal. */
extern CedRefusal ced_rename_archive(const CedTable *table);

#endif
