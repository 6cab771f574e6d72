/* The two ways to talk to Grid Engine. Each serves jobs until the engine sends QUIT or closes the pipes. */
#pragma once

/* Needs stdin already narrowed to one page. */
void lockstep_serve(void);
void plain_serve(void);
