/*
 * paths_exists.h
 *		EXISTS and NOT EXISTS on a range of time.
 */
#ifndef CED_PATHS_EXISTS_H
#define CED_PATHS_EXISTS_H

extern void ced_exists_paths_init(void);

#endif
