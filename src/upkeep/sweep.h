/*
 * sweep.h
 *		Removes the files that no snapshot can need.
 */
#ifndef CED_SWEEP_H
#define CED_SWEEP_H

/* Works in a process that has no database. */
extern void ced_sweep_dropped_databases(void);

extern PGDLLEXPORT void ced_sweep_main(Datum argument);

#endif
