/*
 * cap.h
 *		Keeps tables within option "max_size", their own and their servers'.
 */
#ifndef CED_CAP_H
#define CED_CAP_H

#include "nodes/pg_list.h"

#include "store/table.h"

/* For a worker, between its steps.  Returns false if it should try again soon. */
extern bool ced_apply_caps(List *tables);

/* The bytes that may come back from the archive. */
extern double ced_cap_room(const CedTable *table);

#endif
