// Preloaded into a process, this makes any file that is asked V4L2's questions answer as a webcam does:
// YUYV at 160x120 and 30 fps. The file's bytes are the frames. Controls are printed as they are set.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/videodev2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { WIDTH = 160, HEIGHT = 120, BYTES = 2 * WIDTH * HEIGHT, AGE_US = 500000 };

static int fail(int error) {
  errno = error;
  return -1;
}

int ioctl(int fd, unsigned long request, void *argument) {
  if (_IOC_TYPE(request) != 'V')
    return ((int (*)(int, unsigned long, void *))dlsym(RTLD_NEXT, "ioctl"))(fd, request, argument);
  struct stat file;
  if (fstat(fd, &file) || !file.st_nlink) return fail(ENODEV);  // deleting the file unplugs it
  struct v4l2_buffer *buffer = argument;
  struct v4l2_control *control = argument;
  switch ((unsigned)request) {
    case VIDIOC_QUERYCAP:
      ((struct v4l2_capability *)argument)->capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING;
      return 0;
    case VIDIOC_G_FMT:
    case VIDIOC_S_FMT:
      ((struct v4l2_format *)argument)->fmt.pix = (struct v4l2_pix_format){
          .width = WIDTH, .height = HEIGHT, .pixelformat = V4L2_PIX_FMT_YUYV, .bytesperline = 2 * WIDTH, .sizeimage = BYTES};
      return 0;
    case VIDIOC_G_PARM:
    case VIDIOC_S_PARM:
      ((struct v4l2_streamparm *)argument)->parm.capture.timeperframe = (struct v4l2_fract){1, 30};
      return 0;
    case VIDIOC_DQBUF: {
      struct timespec now;
      clock_gettime(CLOCK_MONOTONIC, &now);
      long long captured = now.tv_sec * 1000000LL + now.tv_nsec / 1000 - AGE_US;
      buffer->timestamp = (struct timeval){captured / 1000000, captured % 1000000};
      buffer->index = 0;
    }  // fall through
    case VIDIOC_QUERYBUF:
      buffer->length = buffer->bytesused = BYTES;
      buffer->m.offset = 0;
      return 0;
    case VIDIOC_S_CTRL:
      if (control->id == V4L2_CID_WHITE_BALANCE_TEMPERATURE && control->value > 6500) return fail(ERANGE);
      fprintf(stderr, "control %#x %d\n", control->id, control->value);
      return 0;
    default:
      return 0;
  }
}
