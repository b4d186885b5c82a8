/*
 * lag.h
 *		The node that plan/paths_lag.h describes.
 */
#ifndef CED_LAG_H
#define CED_LAG_H

extern void ced_lag_init(void);

#endif
