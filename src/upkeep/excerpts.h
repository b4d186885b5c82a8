/*
 * excerpts.h
 *		Keeps the excerpts of a table's cold segments up to date; see store/latest.h.
 */
#ifndef CED_EXCERPTS_H
#define CED_EXCERPTS_H

#include "store/manifest.h"

/* For segments that this transaction is about to make cold.  Needs no cloud. */
extern void ced_excerpts_make(CedTable *table, List *leaving);

/*
 * After deletions, a recovery or an upgrade: reads what it must of a bounded number of cold
 * segments, if "may_download".  Returns whether nothing is left to do.
 */
extern bool ced_excerpts_renew(CedTable *table, bool may_download);

#endif
