"""Writes RealSense recordings with the real library, which then plays them as it would a camera."""

import gc
import time

import numpy as np
import pyrealsense2 as rs

BASELINE = 0.015  # metres from the depth sensor to the colour sensor, along x


def lens(width, height, focal, model="none", coefficients=(0, 0, 0, 0, 0), centre=None):
    made = rs.intrinsics()
    made.width, made.height, made.fx, made.fy = width, height, focal, focal
    made.ppx, made.ppy = centre or ((width - 1) / 2, (height - 1) / 2)
    made.model, made.coeffs = getattr(rs.distortion, model), list(coefficients)
    return made


def add_stream(sensor, kind, intrinsics):
    stream = rs.video_stream()
    colour = kind == rs.stream.color
    stream.type, stream.fmt, stream.bpp = kind, rs.format.rgb8 if colour else rs.format.z16, 3 if colour else 2
    stream.index, stream.uid, stream.fps = 0, int(colour), 30
    stream.width, stream.height, stream.intrinsics = intrinsics.width, intrinsics.height, intrinsics
    return sensor.add_video_stream(stream)


def write_recording(path, rgb, intrinsics, depth=None, depth_units=0.001, frames=20):
    """One picture, repeated at 30 fps. It takes as long to write as to play."""
    device, feeds = rs.software_device(), []
    sensor = device.add_sensor("RGB Camera")
    feeds.append((sensor, add_stream(sensor, rs.stream.color, intrinsics), np.ascontiguousarray(rgb)))
    if depth is not None:
        sensor = device.add_sensor("Stereo Module")
        sensor.add_read_only_option(rs.option.depth_units, depth_units)
        profile = add_stream(sensor, rs.stream.depth, lens(intrinsics.width, intrinsics.height, intrinsics.fx))
        offset = rs.extrinsics()
        offset.rotation, offset.translation = np.eye(3).ravel().tolist(), [BASELINE, 0, 0]
        profile.register_extrinsics_to(feeds[0][1], offset)
        feeds.append((sensor, profile, depth))
    recorder = rs.recorder(str(path), device)
    for sensor, profile, _ in feeds:
        sensor.open(profile)
        sensor.start(lambda _: None)
    for number in range(1, frames + 1):
        for sensor, profile, pixels in feeds:
            frame = rs.software_video_frame()
            frame.bpp, frame.stride, frame.pixels = pixels.strides[1], pixels.strides[0], pixels
            frame.timestamp, frame.domain = number * 1000 / 30, rs.timestamp_domain.hardware_clock
            frame.frame_number, frame.profile, frame.depth_units = (
                number,
                profile.as_video_stream_profile(),
                depth_units,
            )
            sensor.on_video_frame(frame)
        time.sleep(1 / 30)  # the recorder takes its pace from the wall clock
    for sensor, _, _ in feeds:
        sensor.stop()
        sensor.close()
    del recorder  # which finishes the file
    gc.collect()
    return path
