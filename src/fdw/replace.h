/*
 * replace.h
 *		Who may overwrite a row of a table that has the option duplicates 'replace'.
 */
#ifndef CED_REPLACE_H
#define CED_REPLACE_H

#include "nodes/execnodes.h"

#include "write/writer.h"

/* What the statement does with a row whose key is taken.  May restrict what the writer may replace.
 */
extern CedDuplicates ced_choose_duplicates(EState *estate, ResultRelInfo *result,
										   CedWriter *writer);

#endif
