/*
 * archiving.h
 *		What a change of options means for a table's archive.
 */
#ifndef CED_ARCHIVING_H
#define CED_ARCHIVING_H

#include "utils/rel.h"

/* Gives a new table the options that its server has for it. */
extern void ced_archiving_apply_defaults(Relation rel);

/* "before" has the table's former options. */
extern void ced_archiving_options_changed(Relation rel, List *before);

#endif
