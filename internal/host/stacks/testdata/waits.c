// One thread waits in a signal's handler, under a frame of unknown size. The other waits in epoll, and ends the program if that is broken off.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

static inline __attribute__((always_inline)) void rest(void) { pause(); }

static void handle(int signal) {
  volatile char *room = __builtin_alloca(signal * 100);
  room[0] = 1;
  puts("ready");
  fflush(stdout);
  rest();
  room[1] = 1;
}

static void *serve(void *unused) {
  struct epoll_event event;
  epoll_wait(epoll_create(1), &event, 1, -1);
  exit(3);
  return unused;
}

__attribute__((noinline)) static int descend(volatile int depth) { return depth ? descend(depth - 1) * depth : raise(SIGUSR1) + depth; }

int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, serve, NULL);
  signal(SIGUSR1, handle);
  return descend(2) + 1;
}
