/*
 * recover.h
 *		Makes a table the one that writes its archive.
 *
 * A takeover on the cloud cannot be rolled back.  So whoever recovers several tables prepares
 * them all, which may refuse, before finishing any.
 */
#ifndef CED_RECOVER_H
#define CED_RECOVER_H

#include "store/table.h"

typedef struct CedRecovery CedRecovery;

typedef enum CedRecoveryCause
{
	CED_RECOVER_NAMED,	  /* by the user, so it must have an archive */
	CED_RECOVER_FOUND,	  /* among a server's tables */
	CED_RECOVER_RECREATED /* just now, from this archive's description */
} CedRecoveryCause;

/* Changes only the edge.  NULL if the cloud has no archive for the table. */
extern CedRecovery *ced_recovery_prepare(Oid relid, CedRecoveryCause cause);

/* Where the cloud has the archive. */
extern const char *ced_recovery_path(const CedRecovery *recovery);

/* Takes the archive over, and returns the number of rows that the table has gained. */
extern int64 ced_recovery_finish(CedRecovery *recovery);

#endif
