<!-- A benchmark for large scenes: two twelve-legged crawlers of 32 degrees of freedom each, one lying
     across the other. Their motors are too weak to stand on, so under random actions they stay down,
     with about 100 contacts. Every capsule can touch the floor, the other crawler and its own. -->
<mujoco model="two_robots">
  <option timestep="0.004" integrator="Euler"/>

  <default>
    <joint damping="0.05" armature="0.005"/>
    <geom type="capsule" size="0.025" friction="0.8" margin="0"/>
    <motor gear="0.15" ctrlrange="-1 1"/>
    <default class="spine">
      <joint axis="0 1 0" range="-40 40" damping="0.5"/>
    </default>
    <default class="hip">
      <joint axis="0 0 1" range="-35 35" stiffness="0.2"/>
    </default>
    <default class="knee">
      <joint axis="0 1 0" range="-60 60"/>
    </default>
    <default class="under">
      <geom rgba="0.2 0.5 0.8 1"/>
    </default>
    <default class="over">
      <geom rgba="0.95 0.55 0.15 1"/>
    </default>
  </default>

  <worldbody>
    <light name="sun" directional="true" pos="1 -2 3" dir="-0.3 0.6 -1"/>
    <camera name="above" pos="0 -1.6 1.2" xyaxes="1 0 0 0 0.6 0.8"/>
    <geom name="floor" type="plane" size="0 0 0.5" rgba="0.82 0.84 0.86 1"/>

    <body name="under_segment0" pos="0.4 0 0.03" euler="0 0 0" childclass="under">
      <freejoint name="under_root"/>
      <geom name="under_segment0_left" fromto="-0.16 0.03 0 0.16 0.03 0" size="0.025"/>
      <geom name="under_segment0_right" fromto="-0.16 -0.03 0 0.16 -0.03 0" size="0.025"/>
      <body name="under_leg0_thigh" pos="0.1 0.07 0" euler="0 0 90">
        <joint name="under_leg0_hip" class="hip"/>
        <geom name="under_leg0_thigh" fromto="0 0 0 0.14 0 0"/>
        <body name="under_leg0_shank" pos="0.14 0 0">
          <joint name="under_leg0_knee" class="knee"/>
          <geom name="under_leg0_shank" fromto="0 0 0 0.12 0 0"/>
          <geom name="under_leg0_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
        </body>
      </body>
      <body name="under_leg1_thigh" pos="0.1 -0.07 0" euler="0 0 -90">
        <joint name="under_leg1_hip" class="hip"/>
        <geom name="under_leg1_thigh" fromto="0 0 0 0.14 0 0"/>
        <body name="under_leg1_shank" pos="0.14 0 0">
          <joint name="under_leg1_knee" class="knee"/>
          <geom name="under_leg1_shank" fromto="0 0 0 0.12 0 0"/>
          <geom name="under_leg1_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
        </body>
      </body>
      <body name="under_leg2_thigh" pos="-0.1 0.07 0" euler="0 0 90">
        <joint name="under_leg2_hip" class="hip"/>
        <geom name="under_leg2_thigh" fromto="0 0 0 0.14 0 0"/>
        <body name="under_leg2_shank" pos="0.14 0 0">
          <joint name="under_leg2_knee" class="knee"/>
          <geom name="under_leg2_shank" fromto="0 0 0 0.12 0 0"/>
          <geom name="under_leg2_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
        </body>
      </body>
      <body name="under_leg3_thigh" pos="-0.1 -0.07 0" euler="0 0 -90">
        <joint name="under_leg3_hip" class="hip"/>
        <geom name="under_leg3_thigh" fromto="0 0 0 0.14 0 0"/>
        <body name="under_leg3_shank" pos="0.14 0 0">
          <joint name="under_leg3_knee" class="knee"/>
          <geom name="under_leg3_shank" fromto="0 0 0 0.12 0 0"/>
          <geom name="under_leg3_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
        </body>
      </body>
      <body name="under_segment1" pos="-0.4 0 0">
        <joint name="under_spine1" class="spine" pos="0.2 0 0"/>
        <geom name="under_segment1_left" fromto="-0.16 0.03 0 0.16 0.03 0" size="0.025"/>
        <geom name="under_segment1_right" fromto="-0.16 -0.03 0 0.16 -0.03 0" size="0.025"/>
        <body name="under_leg4_thigh" pos="0.1 0.07 0" euler="0 0 90">
          <joint name="under_leg4_hip" class="hip"/>
          <geom name="under_leg4_thigh" fromto="0 0 0 0.14 0 0"/>
          <body name="under_leg4_shank" pos="0.14 0 0">
            <joint name="under_leg4_knee" class="knee"/>
            <geom name="under_leg4_shank" fromto="0 0 0 0.12 0 0"/>
            <geom name="under_leg4_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
          </body>
        </body>
        <body name="under_leg5_thigh" pos="0.1 -0.07 0" euler="0 0 -90">
          <joint name="under_leg5_hip" class="hip"/>
          <geom name="under_leg5_thigh" fromto="0 0 0 0.14 0 0"/>
          <body name="under_leg5_shank" pos="0.14 0 0">
            <joint name="under_leg5_knee" class="knee"/>
            <geom name="under_leg5_shank" fromto="0 0 0 0.12 0 0"/>
            <geom name="under_leg5_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
          </body>
        </body>
        <body name="under_leg6_thigh" pos="-0.1 0.07 0" euler="0 0 90">
          <joint name="under_leg6_hip" class="hip"/>
          <geom name="under_leg6_thigh" fromto="0 0 0 0.14 0 0"/>
          <body name="under_leg6_shank" pos="0.14 0 0">
            <joint name="under_leg6_knee" class="knee"/>
            <geom name="under_leg6_shank" fromto="0 0 0 0.12 0 0"/>
            <geom name="under_leg6_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
          </body>
        </body>
        <body name="under_leg7_thigh" pos="-0.1 -0.07 0" euler="0 0 -90">
          <joint name="under_leg7_hip" class="hip"/>
          <geom name="under_leg7_thigh" fromto="0 0 0 0.14 0 0"/>
          <body name="under_leg7_shank" pos="0.14 0 0">
            <joint name="under_leg7_knee" class="knee"/>
            <geom name="under_leg7_shank" fromto="0 0 0 0.12 0 0"/>
            <geom name="under_leg7_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
          </body>
        </body>
        <body name="under_segment2" pos="-0.4 0 0">
          <joint name="under_spine2" class="spine" pos="0.2 0 0"/>
          <geom name="under_segment2_left" fromto="-0.16 0.03 0 0.16 0.03 0" size="0.025"/>
          <geom name="under_segment2_right" fromto="-0.16 -0.03 0 0.16 -0.03 0" size="0.025"/>
          <body name="under_leg8_thigh" pos="0.1 0.07 0" euler="0 0 90">
            <joint name="under_leg8_hip" class="hip"/>
            <geom name="under_leg8_thigh" fromto="0 0 0 0.14 0 0"/>
            <body name="under_leg8_shank" pos="0.14 0 0">
              <joint name="under_leg8_knee" class="knee"/>
              <geom name="under_leg8_shank" fromto="0 0 0 0.12 0 0"/>
              <geom name="under_leg8_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
            </body>
          </body>
          <body name="under_leg9_thigh" pos="0.1 -0.07 0" euler="0 0 -90">
            <joint name="under_leg9_hip" class="hip"/>
            <geom name="under_leg9_thigh" fromto="0 0 0 0.14 0 0"/>
            <body name="under_leg9_shank" pos="0.14 0 0">
              <joint name="under_leg9_knee" class="knee"/>
              <geom name="under_leg9_shank" fromto="0 0 0 0.12 0 0"/>
              <geom name="under_leg9_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
            </body>
          </body>
          <body name="under_leg10_thigh" pos="-0.1 0.07 0" euler="0 0 90">
            <joint name="under_leg10_hip" class="hip"/>
            <geom name="under_leg10_thigh" fromto="0 0 0 0.14 0 0"/>
            <body name="under_leg10_shank" pos="0.14 0 0">
              <joint name="under_leg10_knee" class="knee"/>
              <geom name="under_leg10_shank" fromto="0 0 0 0.12 0 0"/>
              <geom name="under_leg10_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
            </body>
          </body>
          <body name="under_leg11_thigh" pos="-0.1 -0.07 0" euler="0 0 -90">
            <joint name="under_leg11_hip" class="hip"/>
            <geom name="under_leg11_thigh" fromto="0 0 0 0.14 0 0"/>
            <body name="under_leg11_shank" pos="0.14 0 0">
              <joint name="under_leg11_knee" class="knee"/>
              <geom name="under_leg11_shank" fromto="0 0 0 0.12 0 0"/>
              <geom name="under_leg11_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
            </body>
          </body>
        </body>
      </body>
    </body>

    <body name="over_segment0" pos="0 0.4 0.1" euler="0 0 90" childclass="over">
      <freejoint name="over_root"/>
      <geom name="over_segment0_left" fromto="-0.16 0.03 0 0.16 0.03 0" size="0.025"/>
      <geom name="over_segment0_right" fromto="-0.16 -0.03 0 0.16 -0.03 0" size="0.025"/>
      <body name="over_leg0_thigh" pos="0.1 0.07 0" euler="0 0 90">
        <joint name="over_leg0_hip" class="hip"/>
        <geom name="over_leg0_thigh" fromto="0 0 0 0.14 0 0"/>
        <body name="over_leg0_shank" pos="0.14 0 0">
          <joint name="over_leg0_knee" class="knee"/>
          <geom name="over_leg0_shank" fromto="0 0 0 0.12 0 0"/>
          <geom name="over_leg0_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
        </body>
      </body>
      <body name="over_leg1_thigh" pos="0.1 -0.07 0" euler="0 0 -90">
        <joint name="over_leg1_hip" class="hip"/>
        <geom name="over_leg1_thigh" fromto="0 0 0 0.14 0 0"/>
        <body name="over_leg1_shank" pos="0.14 0 0">
          <joint name="over_leg1_knee" class="knee"/>
          <geom name="over_leg1_shank" fromto="0 0 0 0.12 0 0"/>
          <geom name="over_leg1_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
        </body>
      </body>
      <body name="over_leg2_thigh" pos="-0.1 0.07 0" euler="0 0 90">
        <joint name="over_leg2_hip" class="hip"/>
        <geom name="over_leg2_thigh" fromto="0 0 0 0.14 0 0"/>
        <body name="over_leg2_shank" pos="0.14 0 0">
          <joint name="over_leg2_knee" class="knee"/>
          <geom name="over_leg2_shank" fromto="0 0 0 0.12 0 0"/>
          <geom name="over_leg2_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
        </body>
      </body>
      <body name="over_leg3_thigh" pos="-0.1 -0.07 0" euler="0 0 -90">
        <joint name="over_leg3_hip" class="hip"/>
        <geom name="over_leg3_thigh" fromto="0 0 0 0.14 0 0"/>
        <body name="over_leg3_shank" pos="0.14 0 0">
          <joint name="over_leg3_knee" class="knee"/>
          <geom name="over_leg3_shank" fromto="0 0 0 0.12 0 0"/>
          <geom name="over_leg3_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
        </body>
      </body>
      <body name="over_segment1" pos="-0.4 0 0">
        <joint name="over_spine1" class="spine" pos="0.2 0 0"/>
        <geom name="over_segment1_left" fromto="-0.16 0.03 0 0.16 0.03 0" size="0.025"/>
        <geom name="over_segment1_right" fromto="-0.16 -0.03 0 0.16 -0.03 0" size="0.025"/>
        <body name="over_leg4_thigh" pos="0.1 0.07 0" euler="0 0 90">
          <joint name="over_leg4_hip" class="hip"/>
          <geom name="over_leg4_thigh" fromto="0 0 0 0.14 0 0"/>
          <body name="over_leg4_shank" pos="0.14 0 0">
            <joint name="over_leg4_knee" class="knee"/>
            <geom name="over_leg4_shank" fromto="0 0 0 0.12 0 0"/>
            <geom name="over_leg4_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
          </body>
        </body>
        <body name="over_leg5_thigh" pos="0.1 -0.07 0" euler="0 0 -90">
          <joint name="over_leg5_hip" class="hip"/>
          <geom name="over_leg5_thigh" fromto="0 0 0 0.14 0 0"/>
          <body name="over_leg5_shank" pos="0.14 0 0">
            <joint name="over_leg5_knee" class="knee"/>
            <geom name="over_leg5_shank" fromto="0 0 0 0.12 0 0"/>
            <geom name="over_leg5_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
          </body>
        </body>
        <body name="over_leg6_thigh" pos="-0.1 0.07 0" euler="0 0 90">
          <joint name="over_leg6_hip" class="hip"/>
          <geom name="over_leg6_thigh" fromto="0 0 0 0.14 0 0"/>
          <body name="over_leg6_shank" pos="0.14 0 0">
            <joint name="over_leg6_knee" class="knee"/>
            <geom name="over_leg6_shank" fromto="0 0 0 0.12 0 0"/>
            <geom name="over_leg6_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
          </body>
        </body>
        <body name="over_leg7_thigh" pos="-0.1 -0.07 0" euler="0 0 -90">
          <joint name="over_leg7_hip" class="hip"/>
          <geom name="over_leg7_thigh" fromto="0 0 0 0.14 0 0"/>
          <body name="over_leg7_shank" pos="0.14 0 0">
            <joint name="over_leg7_knee" class="knee"/>
            <geom name="over_leg7_shank" fromto="0 0 0 0.12 0 0"/>
            <geom name="over_leg7_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
          </body>
        </body>
        <body name="over_segment2" pos="-0.4 0 0">
          <joint name="over_spine2" class="spine" pos="0.2 0 0"/>
          <geom name="over_segment2_left" fromto="-0.16 0.03 0 0.16 0.03 0" size="0.025"/>
          <geom name="over_segment2_right" fromto="-0.16 -0.03 0 0.16 -0.03 0" size="0.025"/>
          <body name="over_leg8_thigh" pos="0.1 0.07 0" euler="0 0 90">
            <joint name="over_leg8_hip" class="hip"/>
            <geom name="over_leg8_thigh" fromto="0 0 0 0.14 0 0"/>
            <body name="over_leg8_shank" pos="0.14 0 0">
              <joint name="over_leg8_knee" class="knee"/>
              <geom name="over_leg8_shank" fromto="0 0 0 0.12 0 0"/>
              <geom name="over_leg8_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
            </body>
          </body>
          <body name="over_leg9_thigh" pos="0.1 -0.07 0" euler="0 0 -90">
            <joint name="over_leg9_hip" class="hip"/>
            <geom name="over_leg9_thigh" fromto="0 0 0 0.14 0 0"/>
            <body name="over_leg9_shank" pos="0.14 0 0">
              <joint name="over_leg9_knee" class="knee"/>
              <geom name="over_leg9_shank" fromto="0 0 0 0.12 0 0"/>
              <geom name="over_leg9_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
            </body>
          </body>
          <body name="over_leg10_thigh" pos="-0.1 0.07 0" euler="0 0 90">
            <joint name="over_leg10_hip" class="hip"/>
            <geom name="over_leg10_thigh" fromto="0 0 0 0.14 0 0"/>
            <body name="over_leg10_shank" pos="0.14 0 0">
              <joint name="over_leg10_knee" class="knee"/>
              <geom name="over_leg10_shank" fromto="0 0 0 0.12 0 0"/>
              <geom name="over_leg10_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
            </body>
          </body>
          <body name="over_leg11_thigh" pos="-0.1 -0.07 0" euler="0 0 -90">
            <joint name="over_leg11_hip" class="hip"/>
            <geom name="over_leg11_thigh" fromto="0 0 0 0.14 0 0"/>
            <body name="over_leg11_shank" pos="0.14 0 0">
              <joint name="over_leg11_knee" class="knee"/>
              <geom name="over_leg11_shank" fromto="0 0 0 0.12 0 0"/>
              <geom name="over_leg11_foot" fromto="0.14 -0.03 0 0.14 0.03 0"/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor name="under_leg0_hip" joint="under_leg0_hip"/>
    <motor name="under_leg0_knee" joint="under_leg0_knee"/>
    <motor name="under_leg1_hip" joint="under_leg1_hip"/>
    <motor name="under_leg1_knee" joint="under_leg1_knee"/>
    <motor name="under_leg2_hip" joint="under_leg2_hip"/>
    <motor name="under_leg2_knee" joint="under_leg2_knee"/>
    <motor name="under_leg3_hip" joint="under_leg3_hip"/>
    <motor name="under_leg3_knee" joint="under_leg3_knee"/>
    <motor name="under_spine1" joint="under_spine1" gear="1"/>
    <motor name="under_leg4_hip" joint="under_leg4_hip"/>
    <motor name="under_leg4_knee" joint="under_leg4_knee"/>
    <motor name="under_leg5_hip" joint="under_leg5_hip"/>
    <motor name="under_leg5_knee" joint="under_leg5_knee"/>
    <motor name="under_leg6_hip" joint="under_leg6_hip"/>
    <motor name="under_leg6_knee" joint="under_leg6_knee"/>
    <motor name="under_leg7_hip" joint="under_leg7_hip"/>
    <motor name="under_leg7_knee" joint="under_leg7_knee"/>
    <motor name="under_spine2" joint="under_spine2" gear="1"/>
    <motor name="under_leg8_hip" joint="under_leg8_hip"/>
    <motor name="under_leg8_knee" joint="under_leg8_knee"/>
    <motor name="under_leg9_hip" joint="under_leg9_hip"/>
    <motor name="under_leg9_knee" joint="under_leg9_knee"/>
    <motor name="under_leg10_hip" joint="under_leg10_hip"/>
    <motor name="under_leg10_knee" joint="under_leg10_knee"/>
    <motor name="under_leg11_hip" joint="under_leg11_hip"/>
    <motor name="under_leg11_knee" joint="under_leg11_knee"/>
    <motor name="over_leg0_hip" joint="over_leg0_hip"/>
    <motor name="over_leg0_knee" joint="over_leg0_knee"/>
    <motor name="over_leg1_hip" joint="over_leg1_hip"/>
    <motor name="over_leg1_knee" joint="over_leg1_knee"/>
    <motor name="over_leg2_hip" joint="over_leg2_hip"/>
    <motor name="over_leg2_knee" joint="over_leg2_knee"/>
    <motor name="over_leg3_hip" joint="over_leg3_hip"/>
    <motor name="over_leg3_knee" joint="over_leg3_knee"/>
    <motor name="over_spine1" joint="over_spine1" gear="1"/>
    <motor name="over_leg4_hip" joint="over_leg4_hip"/>
    <motor name="over_leg4_knee" joint="over_leg4_knee"/>
    <motor name="over_leg5_hip" joint="over_leg5_hip"/>
    <motor name="over_leg5_knee" joint="over_leg5_knee"/>
    <motor name="over_leg6_hip" joint="over_leg6_hip"/>
    <motor name="over_leg6_knee" joint="over_leg6_knee"/>
    <motor name="over_leg7_hip" joint="over_leg7_hip"/>
    <motor name="over_leg7_knee" joint="over_leg7_knee"/>
    <motor name="over_spine2" joint="over_spine2" gear="1"/>
    <motor name="over_leg8_hip" joint="over_leg8_hip"/>
    <motor name="over_leg8_knee" joint="over_leg8_knee"/>
    <motor name="over_leg9_hip" joint="over_leg9_hip"/>
    <motor name="over_leg9_knee" joint="over_leg9_knee"/>
    <motor name="over_leg10_hip" joint="over_leg10_hip"/>
    <motor name="over_leg10_knee" joint="over_leg10_knee"/>
    <motor name="over_leg11_hip" joint="over_leg11_hip"/>
    <motor name="over_leg11_knee" joint="over_leg11_knee"/>
  </actuator>
</mujoco>
