/*
 * deposit.h
 *		Receives the segments and the commits of an archive, in pieces.
 */
#ifndef CED_DEPOSIT_H
#define CED_DEPOSIT_H

#include "cloud/requests.h"
#include "store/archives.h"

/* For a locked archive.  "grant" may be NULL. */
extern void ced_serve_deposit(CedRequest *request, CedArchive *archive, const CedGrant *grant);

#endif
