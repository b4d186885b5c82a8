/*
 * paths_loops.h
 *		Nested loops over look-ups that core would not choose.
 */
#ifndef CED_PATHS_LOOPS_H
#define CED_PATHS_LOOPS_H

extern void ced_loop_paths_init(void);

#endif
